// What the tasks on this machine are doing at one moment: their stacks, and what they wait for.
#pragma once

#include "derail/supervisor/task/task_run.h"

namespace derail {

// A process has one tracer, so a supervisor within another's task cannot trace, and asks that one. Both
// return nothing if it cannot help.
struct OuterSupervisor {
  std::function<std::optional<Crashed>(pid_t)> take_crash;
  std::function<std::vector<ProcessStacks>(const std::vector<pid_t>&)> stacks_of;
};

// One result for each process, in the same order, with the main thread first. They go on running.
std::vector<ProcessStacks> take_stacks(const std::vector<pid_t>& pids, Tracer& tracer,
                                       const std::optional<OuterSupervisor>& outer);

// As in Executor.
Stalled inspect_tasks(const CurrentRuns& runs, const Segment& segment, Tracer& tracer,
                      const std::optional<OuterSupervisor>& outer);

}  // namespace derail
