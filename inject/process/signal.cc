#include "derail/core/signals.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_signal(const Fault& fault, const FaultContext& context) {
  context.victim->signal_workload(fault.signal);
  return {fault.signal, signal_name(fault.signal)};
}

}  // namespace

FaultKind signal_kind() {
  return {
      .name = "signal",
      .summary = "Sends the signal that `signal` names, by default to the workload, or else to `process`.",
      .effect = Effect::notice,
      .options = {"signal", "process"},
      .fire = fire_signal,
      .type = FaultType::signal};
}

}  // namespace derail
