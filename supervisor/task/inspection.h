// What every running task is doing at one moment: its stacks, and what it waits for.
#pragma once

#include "derail/supervisor/task/task_run.h"

namespace derail {

// Leaves the tasks running. The limit and the reason are for the caller to fill in.
Stalled inspect(const CurrentRuns& runs, Tracer& tracer);

// One result for each process, in the same order, with the main thread first.
std::vector<ProcessStacks> take_stacks(const std::vector<pid_t>& pids, Tracer& tracer);

}  // namespace derail
