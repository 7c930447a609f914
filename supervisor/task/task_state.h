// One attempt of one task, as far as it is known wherever the task runs. An Executor owns it and keeps it up
// to date, and the policy decides from it.
#pragma once

#include <sys/types.h>

#include <list>
#include <set>

#include "derail/supervisor/loop/recorder.h"

namespace derail {

class TaskState {
 public:
  TaskState(TaskInfo task, int attempt) : info(std::move(task)), who{info.name, attempt} {}

  const TaskInfo info;
  const Attempt who;

  bool is_started = false;
  bool has_begun = false;    // Its program has been executed.
  bool is_resuming = false;  // It runs `resume_command`.
  bool is_linked = false;    // It uses the worker library.
  pid_t pid = 0;
  std::optional<int64_t> last_step;
  std::optional<ExitStatus> exit;
  std::string last_line;  // Of its output, once it has failed.

  // What faults have done to it.
  bool was_hit = false;
  bool has_disk_fault = false;
  bool has_lost_its_workload = false;  // And a wrapper hides that, as `train | tee log` does.
  bool wants_relaunch = false;
  std::set<int> stalls;                 // The faults that hold it back now.
  Clock::time_point fault_lasts_until;  // A fault is to run its course before the task is stopped.

  // Set by `overlap`. Once it is abandoned it counts as ended, although its processes live on.
  struct Overlap {
    Duration lasts{};
    bool pauses = false;
  };
  std::optional<Overlap> overlap;
  bool is_abandoned = false;

  bool is_running() const { return is_started && !exit && !is_abandoned; }
  bool was_stopped() const { return was_stopped_; }
  // Neither derail nor a fault ended it, so what it leaves behind is a leak.
  bool ended_by_itself() const { return exit && !was_stopped_ && (exit->succeeded() || !was_hit); }

  void note_stop(Recorder& recorder);
  void note_end(const TaskExited& exited);

  // Runs `action` later, unless the attempt is over or being stopped by then.
  void set_timer(EventLoop& loop, Duration delay, std::function<void()> action);

 private:
  bool was_stopped_ = false;
  std::list<EventLoop::Handle> timers_;
};

// By rank: the latest attempt of each task.
using CurrentRuns = std::vector<TaskState*>;

// Null if there is no such task.
TaskState* find_run(const CurrentRuns& runs, const std::string& task);

// The task's own last step, or the job's if it reports none.
std::optional<int64_t> last_step_of(const TaskState& run, const CurrentRuns& runs);

}  // namespace derail
