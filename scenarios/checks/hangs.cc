#include "derail/scenarios/checks/hangs.h"

#include <fmt/core.h>

#include "derail/scenarios/checks/stack_match.h"

namespace derail {

const std::vector<Frame>& main_stack(const StalledTask& task) {
  static const std::vector<Frame> none;
  return task.processes.empty() || task.processes[0].threads.empty() ? none
                                                                     : task.processes[0].threads[0].frames;
}

std::string describe(const Stalled& stall) {
  const std::string limit = format_duration(stall.limit);
  if (stall.whole_run_timed_out) return fmt::format("did not end within {}", limit);
  if (stall.before_first_progress)
    return fmt::format("showed no progress in its first {} (`start_timeout` allows a slow start)", limit);
  return fmt::format("made no progress for {}", limit);
}

Diagnosis diagnose(const Stalled& stall) {
  if (stall.tasks.size() != 1) return {{}, "the evidence names no culprit"};
  const StalledTask& task = stall.tasks[0];
  const Frame* frame = telling_frame(main_stack(task));
  return {{task.who.task},
          frame != nullptr ? fmt::format("{} is in {}", task.who.task, describe_briefly(*frame))
                           : task.who.task + " is still running"};
}

}  // namespace derail
