#include <fmt/core.h>

#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

// Nothing is filled up: the limit comes down to what the task already has.
FaultResult fire_out_of_memory(const Fault& fault, const FaultContext& context) {
  Victim* victim = context.victim;
  victim->limit_memory(fault.headroom);
  if (victim->is_in_call()) {
    victim->act({protocol::Action::exhaust_memory});
    return {SIGABRT, "std::bad_alloc"};
  }
  // A job in a steady state may never ask for more. It gets what the kernel does to a task over its limit.
  const Duration grace = fault.grace.value_or(std::chrono::milliseconds(50));
  victim->after(grace, [victim] { victim->signal_workload(SIGKILL); });
  return {SIGABRT, fmt::format("allocations fail, then SIGKILL after {}", format_duration(grace)), true};
}

}  // namespace

FaultKind out_of_memory_kind() {
  return {.name = "out-of-memory",
          .summary =
              "Limits the address space to its present size plus `headroom` (0), so that allocations fail. "
              "No memory is filled. A call of the worker library throws `std::bad_alloc`. Otherwise SIGKILL "
              "follows after `grace` (`50ms`), as from the kernel's OOM killer.",
          .effect = Effect::notice,
          .options = {"headroom", "grace"},
          .fire = fire_out_of_memory,
          .type = FaultType::out_of_memory,
          .chaos = {.family = "process", .ending_weight = 4}};
}

}  // namespace derail
