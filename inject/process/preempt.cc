#include <fmt/core.h>

#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_preempt(const Fault& fault, const FaultContext& context) {
  Victim* victim = context.victim;
  const Duration grace = fault.grace.value_or(context.grace);
  victim->signal_workload(SIGTERM);
  victim->after(grace, [victim] { victim->signal_all(SIGKILL); });
  return {SIGTERM, fmt::format("SIGTERM, then SIGKILL after {}", format_duration(grace))};
}

}  // namespace

FaultKind preempt_kind() {
  return {.name = "preempt",
          .summary =
              "Sends SIGTERM, and SIGKILL after `grace` (the job's). The job is then started again, also if "
              "it exited with 0.",
          .effect = Effect::notice,
          .options = {"grace"},
          .fire = fire_preempt,
          .relaunches = true,
          .type = FaultType::preempt,
          .chaos = {.family = "process", .ending_weight = 8}};
}

}  // namespace derail
