// The life of a job: when its tasks are started, waited for, stopped and started again.
//
//   running -> lingering -> stopping -> running (a restart)
//                                    -> sweeping -> killing -> done
//
// It judges nothing. Whether an end was a fault's doing or a bug is for the checkers to say.
#pragma once

#include <set>

#include "derail/supervisor/policy/task_group.h"
#include "derail/supervisor/policy/watchdog.h"

namespace derail {

class Supervisor {
 public:
  Supervisor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
             Recorder& recorder);

  // Returns when no process of the job is left, or when nobody listens to the recorder any more.
  void run(const std::function<void()>& after_each_turn);

  // For the desk.
  TaskGroup& task_group() { return task_group_; }
  void require_running() const;
  void terminate(TaskRun& run, bool may_restart);
  void close() { is_open_ = false; }
  void time_out(Duration limit);

  // For the outpost.
  struct Progress {
    uint64_t signs = 0;
    uint64_t steps = 0;
  };
  Progress progress() const { return progress_; }
  void abandon();

 private:
  enum class Phase {
    running,
    lingering,  // The attempt is over. The other tasks get time to notice and end by themselves.
    stopping,   // They have been sent SIGTERM, and get SIGKILL after the grace period.
    sweeping,   // What tasks left behind gets the grace period too, and is then a leak.
    killing,
    done,
  };

  // What comes once all tasks have ended.
  struct NextAction {
    std::optional<Outcome> outcome;  // Nothing for a restart.
    bool may_resume = true;
  };

  void on_exit(TaskRun& run);
  void on_failure(TaskRun& run);
  bool repeats_a_failed_resume(const TaskRun& run);
  void on_progress(bool is_step);
  void on_hang(Duration limit, bool before_first_progress);
  void on_interruption();

  bool any_run(const std::function<bool(const TaskRun&)>& test) const;
  bool take_restart(const TaskRun* only);
  void linger(NextAction next, Duration patience);
  void stop(NextAction next);
  void sweep();
  void report_leaks();
  void kill_the_rest();
  void replace_ended_tasks();
  bool advance();
  void set_deadline(Clock::time_point time, EventLoop::Callback action);

  const Job& job_;
  const RunOptions& options_;
  EventLoop& loop_;
  Recorder& recorder_;
  Watchdog watchdog_;
  TaskGroup task_group_;

  Phase phase_ = Phase::running;
  NextAction next_;
  Progress progress_;
  Duration patience_{};
  Clock::time_point patient_until_;
  std::map<int, int> restarts_;         // By rank, or under -1 for the whole job.
  std::map<int, bool> being_replaced_;  // By rank: whether the replacement may resume.
  bool is_open_;                        // A test may start more tasks, so the job is not over when none runs.
  bool has_failed_ = false;             // And the others were left to go on.
  bool was_interrupted_ = false;
  bool has_had_a_fault_ = false;
  std::string last_failed_resume_;  // How it ended.
  EventLoop::Handle deadline_;
  EventLoop::Handle timeout_;
  EventLoop::Handle interruptions_;
};

}  // namespace derail
