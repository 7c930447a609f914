#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_swap_nodes(const Fault& /*fault*/, const FaultContext& context) {
  context.move_disks([](int node, int nodes) { return (node + 1) % nodes; });
  return {.detail = "each rank comes back on another node"};
}

}  // namespace

FaultKind swap_nodes_kind() {
  return {
      .name = "swap-nodes",
      .summary =
          "On `node-local` storage, at the point `restart`: the ranks of each node come back on the disk of "
          "the node before. It needs no target.",
      .effect = Effect::damage,
      .fire = fire_swap_nodes,
      .needs_one_machine = true,
      .type = FaultType::swap_nodes};
}

}  // namespace derail
