#include <fmt/core.h>

#include "derail/core/error.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_exit(const Fault& fault, const FaultContext& context) {
  if (context.victim->is_in_call()) {
    context.victim->act({protocol::Action::exit, fault.code});
  } else if (!context.victim->divert_workload({ForcedAction::Kind::exit, fault.code})) {
    throw Error("making a process exit needs tracing or the worker library");
  }
  return {0, fmt::format("code {}", fault.code)};
}

}  // namespace

FaultKind exit_kind() {
  return {.name = "exit",
          .summary =
              "Exits at once with `code` (1), without clean-up. Outside a call of the worker library, that "
              "needs tracing.",
          .effect = Effect::fatal,
          .options = {"code"},
          .fire = fire_exit,
          .type = FaultType::exit,
          .chaos = {.family = "process", .ending_weight = 4}};
}

}  // namespace derail
