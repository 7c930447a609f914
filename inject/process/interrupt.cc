#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_interrupt(const Fault& /*fault*/, const FaultContext& context) {
  if (context.victim->has_library()) {
    context.victim->act({protocol::Action::interrupt});
    return {SIGABRT, "derail::Interrupted"};
  }
  context.victim->signal_workload(SIGINT);
  return {SIGINT, "SIGINT"};
}

}  // namespace

FaultKind interrupt_kind() {
  return {.name = "interrupt",
          .summary =
              "A call of the worker library throws `derail::Interrupted`. A task without the library gets "
              "SIGINT.",
          .effect = Effect::notice,
          .fire = fire_interrupt,
          .chaos = {.family = "process", .ending_weight = 4}};
}

}  // namespace derail
