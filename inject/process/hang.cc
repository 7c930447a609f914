#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_hang(const Fault& /*fault*/, const FaultContext& context) {
  if (context.victim->is_in_call()) {
    context.victim->act({protocol::Action::hang});
  } else if (!context.victim->divert_workload({ForcedAction::Kind::hang})) {
    context.victim->signal_workload(SIGSTOP);
    return {0, "by SIGSTOP, because the task is not traced", true};
  }
  return {.inescapable = true};
}

}  // namespace

FaultKind hang_kind() {
  return {.name = "hang",
          .summary =
              "A call of the worker library never returns. Otherwise the main thread never runs again, while "
              "other threads do.",
          .effect = Effect::stall,
          .fire = fire_hang,
          .chaos = {.family = "time", .ending_weight = 1}};
}

}  // namespace derail
