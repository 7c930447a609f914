#include <fmt/core.h>

#include "derail/core/error.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_replace_node(const Fault& fault, const FaultContext& context) {
  const uint64_t lost = fault.index.value_or(0);
  context.move_disks([lost](int node, int nodes) {
    if (std::cmp_greater_equal(lost, nodes)) throw Error(fmt::format("the job has no node {}", lost));
    return std::cmp_equal(node, lost) ? std::nullopt : std::optional(node);
  });
  return {.detail = fmt::format("node {} comes back with an empty disk", lost)};
}

}  // namespace

FaultKind replace_node_kind() {
  return {
      .name = "replace-node",
      .summary =
          "On `node-local` storage, at the point `restart`: node `index` (0) comes back with an empty disk. "
          "It needs no target.",
      .effect = Effect::damage,
      .options = {"index"},
      .fire = fire_replace_node,
      .needs_one_machine = true,
      .type = FaultType::replace_node};
}

}  // namespace derail
