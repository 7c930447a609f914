// Runs the tasks of a job, on this machine or on the nodes of agents, and fires their faults. It never
// decides when a task is to start or stop.
//
// All calls, also those of the listener, are made on the event loop's thread.
#pragma once

#include "derail/core/error.h"
#include "derail/supervisor/job/job.h"
#include "derail/supervisor/task/task_state.h"

namespace derail {

class Executor {
 public:
  struct Listener {
    std::function<void(TaskState&)> on_exit;
    std::function<void(bool is_step)> on_progress;
    std::function<void()> on_fault;       // One has fired.
    std::function<void()> on_loop_stall;  // The event loop was blocked, so progress may have gone unread.
    std::function<void(int signal)> on_kill_near;  // After that warning signal.
    std::function<void()> on_launcher_stopping;    // It has lost a rank, and has asked the others to end.
  };

  struct Start {
    TaskState& run;  // Not started yet.
    const Role& role;
    bool may_resume = false;
  };

  virtual ~Executor() = default;

  void set_listener(Listener listener) { listener_ = std::move(listener); }
  const CurrentRuns& runs() const { return runs_; }

  // Gives the job new ports and new collectives. No task may be running.
  virtual void begin_attempt(int attempt) = 0;
  // Puts a run that is not started in the place of the task's last one. Each lives as long as the executor.
  virtual TaskState& add_run(const TaskInfo& task, int attempt) = 0;
  virtual void start(const std::vector<Start>& starts) = 0;

  // SIGTERM or SIGKILL to all its processes. No fault fires on it from then on.
  virtual void stop(TaskState& run) = 0;
  virtual void kill(TaskState& run) = 0;
  virtual bool has_processes(const TaskState& run) = 0;

  // Before others replace these runs: the first takes in the last of what they have done, and the second
  // fires the faults that are due between attempts.
  virtual void finalize(const CurrentRuns& ended) = 0;
  virtual void pass_restart_point(const CurrentRuns& ended) = 0;

  // Records the remaining events once no process is left. Returns whether the tasks were traced.
  virtual bool close() = 0;

  // While the job runs. An `after` counts from now. Throws an InputError for a fault that cannot fire.
  virtual void add_fault(const Fault& fault) = 0;
  virtual bool heal(TaskState& run) = 0;  // False if there was nothing to heal.

  // The running tasks' stacks. The limit and the reason are for the caller to fill in.
  virtual Stalled inspect() = 0;
  virtual bool has_seen_a_save() const = 0;
  // Goes up whenever a task may have started, ended, frozen or thawed.
  virtual uint64_t changes() const = 0;
  // After each turn of the event loop. While the recorder is congested, no output is read.
  virtual void after_turn(bool is_congested) = 0;

  // The rest concerns processes on this machine. The defaults are for an executor that has none.

  // Of all processes, also those that outlive their task or belong to none.
  virtual bool has_any_process() { return false; }
  virtual void record_leaked_processes() {}
  virtual void kill_all() {}
  virtual void remove_leaked_memory() {}  // After `close`. It is recorded too.

  virtual void signal_all(TaskState& /*run*/, int /*signal*/) { refuse(); }

  enum class Freeze { none, pending, frozen };
  virtual Freeze freeze_of(const TaskState& /*run*/) { return Freeze::none; }

  // For a test that drives the job: a task that the job did not have, and one that the test's own process
  // plays. That gets the variables which make it that task.
  virtual void add_task(const TaskInfo& /*task*/) { refuse(); }
  virtual Environment start_external(TaskState& /*run*/, const Role& /*role*/) { refuse(); }
  virtual void end_external(TaskState& /*run*/, ExitStatus /*status*/) { refuse(); }

  // For a supervisor within a task, which cannot trace its own.
  virtual std::optional<Crashed> hand_over_crash(pid_t /*process*/) { refuse(); }
  virtual std::vector<ProcessStacks> stacks_of(const std::vector<pid_t>& /*processes*/) { refuse(); }

 protected:
  TaskState& make_current(TaskState& run) {
    if (run.info.rank >= std::ssize(runs_)) runs_.resize(run.info.rank + 1);
    return *(runs_[run.info.rank] = &run);
  }

  Listener listener_;
  CurrentRuns runs_;

 private:
  [[noreturn]] static void refuse() { throw InputError("that needs all tasks on one machine"); }
};

}  // namespace derail
