#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_abort(const Fault& /*fault*/, const FaultContext& context) {
  if (context.victim->is_in_call()) {
    context.victim->act({protocol::Action::abort});
  } else {
    context.victim->signal_workload(SIGABRT);
  }
  return {SIGABRT};
}

}  // namespace

FaultKind abort_kind() {
  return {.name = "abort",
          .summary = "Inside a call of the worker library, calls `abort()`. Otherwise sends SIGABRT.",
          .effect = Effect::fatal,
          .fire = fire_abort,
          .chaos = {.family = "process", .ending_weight = 4}};
}

}  // namespace derail
