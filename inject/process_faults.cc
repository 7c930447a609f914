// Faults that end a process or ask it to end.
#include <fmt/core.h>

#include <csignal>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/inject/kinds.h"

namespace derail::faults {
namespace {

using protocol::Action;

// A SIGSEGV that is merely sent can be blocked, or shrugged off by a handler that returns. So the
// processor is made to fault for real wherever that is possible.
FaultResult fault_memory(Victim& victim, Action action, ForcedAction::Kind forced) {
  if (victim.is_in_call()) {
    victim.act({action});
  } else if (!victim.divert_workload({forced})) {
    victim.signal_workload(SIGSEGV);
    return {SIGSEGV, "sent as a signal, because the task is not traced"};
  }
  return {SIGSEGV};
}

}  // namespace

FaultResult segfault(const Fault& /*fault*/, const FaultContext& site) {
  return fault_memory(*site.victim, Action::segfault, ForcedAction::Kind::segfault);
}

FaultResult stack_overflow(const Fault& /*fault*/, const FaultContext& site) {
  return fault_memory(*site.victim, Action::overflow_stack, ForcedAction::Kind::overflow_stack);
}

FaultResult abort(const Fault& /*fault*/, const FaultContext& site) {
  if (site.victim->is_in_call()) {
    site.victim->act({Action::abort});
  } else {
    site.victim->signal_workload(SIGABRT);
  }
  return {SIGABRT};
}

FaultResult kill(const Fault& /*fault*/, const FaultContext& site) {
  site.victim->signal_all(SIGKILL);
  return {SIGKILL};
}

FaultResult exit(const Fault& fault, const FaultContext& site) {
  if (site.victim->is_in_call()) {
    site.victim->act({Action::exit, fault.code});
  } else if (!site.victim->divert_workload({ForcedAction::Kind::exit, fault.code})) {
    throw Error("making a process exit needs tracing or the worker library");
  }
  return {0, fmt::format("code {}", fault.code)};
}

FaultResult signal(const Fault& fault, const FaultContext& site) {
  site.victim->signal_workload(fault.signal);
  return {fault.signal, signal_name(fault.signal)};
}

// Nothing is filled up: the limit comes down to what the task already has.
FaultResult out_of_memory(const Fault& fault, const FaultContext& site) {
  Victim* victim = site.victim;
  victim->limit_memory(fault.headroom);
  if (victim->is_in_call()) {
    victim->act({Action::exhaust_memory});
    return {SIGABRT, "std::bad_alloc"};
  }
  // A job in a steady state may never ask for more. It gets what the kernel does to a task over its limit.
  const Duration grace = fault.grace.value_or(std::chrono::milliseconds(50));
  victim->after(grace, [victim] { victim->signal_workload(SIGKILL); });
  return {SIGABRT, fmt::format("allocations fail, then SIGKILL after {}", format_duration(grace)), true};
}

FaultResult preempt(const Fault& fault, const FaultContext& site) {
  Victim* victim = site.victim;
  const Duration grace = fault.grace.value_or(site.grace);
  victim->signal_workload(SIGTERM);
  victim->after(grace, [victim] { victim->signal_all(SIGKILL); });
  return {SIGTERM, fmt::format("SIGTERM, then SIGKILL after {}", format_duration(grace))};
}

FaultResult interrupt(const Fault& /*fault*/, const FaultContext& site) {
  if (site.victim->has_library()) {
    site.victim->act({Action::interrupt});
    return {SIGABRT, "derail::Interrupted"};
  }
  site.victim->signal_workload(SIGINT);
  return {SIGINT, "SIGINT"};
}

}  // namespace derail::faults
