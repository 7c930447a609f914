#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_kill(const Fault& /*fault*/, const FaultContext& context) {
  context.victim->signal_all(SIGKILL);
  return {SIGKILL};
}

}  // namespace

FaultKind kill_kind() {
  return {.name = "kill",
          .summary = "Sends SIGKILL to all of the task's processes, or to the one that `process` names.",
          .effect = Effect::fatal,
          .options = {"process"},
          .fire = fire_kill,
          .type = FaultType::kill,
          .chaos = {.family = "process", .ending_weight = 12}};
}

}  // namespace derail
