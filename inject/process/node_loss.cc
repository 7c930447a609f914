#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_node_loss(const Fault& /*fault*/, const FaultContext& context) {
  context.lose_node();
  context.victim->signal_all(SIGKILL);
  return {SIGKILL};
}

}  // namespace

FaultKind node_loss_kind() {
  return {
      .name = "node-loss",
      .summary = "Kills every task on the target's node, and the node's agent with them. It needs `--nodes`.",
      .effect = Effect::fatal,
      .fire = fire_node_loss,
      .hits_every_task = true,
      .type = FaultType::node_loss};
}

}  // namespace derail
