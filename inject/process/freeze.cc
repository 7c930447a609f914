#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_freeze(const Fault& fault, const FaultContext& context) {
  context.victim->signal_all(SIGSTOP);
  if (fault.lasts) {
    context.victim->after(*fault.lasts, [context] {
      context.victim->signal_all(SIGCONT);
      context.report_healed();
    });
  }
  return {0, for_how_long(fault, "for good"), !fault.lasts};
}

}  // namespace

FaultKind freeze_kind() {
  return {.name = "freeze",
          .summary = "Sends SIGSTOP to all of the task's processes, and SIGCONT if `for` is given.",
          .effect = Effect::stall,
          .options = {"for"},
          .fire = fire_freeze,
          .type = FaultType::freeze,
          .chaos = {.family = "time", .ending_weight = 1, .passing_weight = 6}};
}

}  // namespace derail
