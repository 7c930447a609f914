// What the watches on system calls need from the executor. They know a task only by its process tree.
#pragma once

#include <functional>

#include "derail/inject/schedule.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {

// The attempt of a task that has made a call. Valid until control returns to the event loop.
struct CallingTask {
  const TaskInfo& info;
  const Attempt& who;
  bool is_being_stopped;
  std::vector<DiskFault>& disk_faults;
  bool is_abandoned;  // Another attempt has taken its place.
  std::optional<int64_t> last_step;
  std::optional<int64_t> last_epoch;
};

// None is called with Tracer::no_tree.
struct TaskHooks {
  std::function<CallingTask(ProcessTreeId)> task_of;
  std::function<pid_t(ProcessTreeId)> workload_of;
  // Records the job's pending output and steps, so that they precede this task's system call.
  std::function<void(ProcessTreeId)> catch_up;
  std::function<void(const std::vector<Firing>&)> fire;
  // A power loss that has killed the tasks, and whose changes to the disk are still to be made.
  std::function<std::optional<Fault>()> take_power_loss;
  std::function<void()> on_loop_stall;  // derail has kept the job waiting.
};

}  // namespace derail
