#include <fmt/core.h>

#include <csignal>

#include "derail/core/signals.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

constexpr Duration before_a_launchers_kill = launchers_patience - std::chrono::seconds(2);

FaultResult fire_preempt(const Fault& fault, const FaultContext& context) {
  const int signal = fault.signal != 0 ? fault.signal : SIGTERM;
  const Duration grace = fault.grace.value_or(context.grace);
  const bool is_for_one = fault.process == ProcessChoice::workload || fault.process == ProcessChoice::loader;
  Victim* doomed = is_for_one ? context.victim : context.task;
  const auto look = [look = context.look_before_kill, signal] { look(signal); };
  context.victim->signal_workload(signal);
  if (grace > before_a_launchers_kill) doomed->after(before_a_launchers_kill, look);
  doomed->after(grace, [doomed, look] {
    look();
    doomed->signal_all(SIGKILL);
  });
  return {.signal = signal,
          .detail = fmt::format("{}, then SIGKILL after {}", signal_name(signal), format_duration(grace)),
          .grace = grace};
}

}  // namespace

FaultKind preempt_kind() {
  return {.name = "preempt",
          .summary =
              "Sends `signal` (SIGTERM) to `process`, and SIGKILL after `grace` (the job's). The job is then "
              "started again, also if it exited with 0.",
          .effect = Effect::notice,
          .options = {"grace", "signal", "process"},
          .fire = fire_preempt,
          .relaunches = true,
          .type = FaultType::preempt,
          .chaos = {.family = "process", .ending_weight = 8}};
}

}  // namespace derail
