// The policy of a job: when its tasks are started, waited for, stopped and started again. It does not know
// where they run, which is the Executor's concern.
//
//   running -> awaiting_peers -> stopping -> running (a restart)
//                                         -> done
//
// It judges nothing. Whether an end was a fault's doing or a bug is for the checks to say.
#pragma once

#include "derail/supervisor/policy/old_attempts.h"
#include "derail/supervisor/policy/shutdown.h"
#include "derail/supervisor/policy/task_group.h"
#include "derail/supervisor/policy/watchdog.h"

namespace derail {

class Supervisor {
 public:
  // Becomes the executor's listener.
  Supervisor(const Job& job, const PolicyOptions& options, WatchedFiles watched, Executor& executor,
             EventLoop& loop, Recorder& recorder);

  // Returns when no process of the job is left, or when nobody listens to the recorder any more.
  void run(const std::function<void()>& after_each_turn);

  // For the control socket.
  Executor& executor() { return executor_; }
  TaskGroup& running_group();  // Throws an InputError while the job is ending or restarting.
  Stalled inspect();
  void terminate(TaskState& run, bool may_restart);
  void close() { is_open_ = false; }
  void time_out(Duration limit);

 private:
  enum class Phase {
    running,
    awaiting_peers,  // The attempt is over. The other tasks get time to notice and end by themselves.
    stopping,
    done,
  };

  // What comes once all tasks have ended.
  struct NextAction {
    std::optional<Outcome> outcome;  // Nothing for a restart.
    bool may_resume = true;
  };

  void on_exit(TaskState& run);
  void on_failure(TaskState& run);
  bool repeats_a_failed_resume(const TaskState& run);
  void on_progress(bool is_step);
  void on_kill_near(int signal);
  void on_hang(Duration limit, bool before_first_progress);

  bool any_run(const std::function<bool(const TaskState&)>& test) const;
  bool may_restart_at_all() const;
  bool take_restart(int& used) const;
  void await_peers(NextAction next, Duration patience);
  void stop(NextAction next);
  void replace_ended_tasks();
  bool is_waiting_for_old_attempts();
  void end_a_pause_after_silence();
  bool advance();

  const Job& job_;
  const PolicyOptions& options_;
  Executor& executor_;
  EventLoop& loop_;
  Recorder& recorder_;
  Watchdog watchdog_;
  TaskGroup task_group_;
  Shutdown shutdown_;
  OldAttempts old_attempts_;

  Phase phase_ = Phase::running;
  NextAction next_;
  Duration patience_{};
  Clock::time_point patient_until_;
  int job_restarts_ = 0;
  std::map<int, int> task_restarts_;    // By rank.
  std::map<int, bool> being_replaced_;  // By rank: whether the replacement may resume.
  bool is_open_;                        // A test may start more tasks, so the job is not over when none runs.
  bool has_failed_ = false;             // And the others were left to go on.
  bool has_had_a_fault_ = false;
  std::string last_failed_resume_;  // How it ended.
  bool has_had_old_attempts_ = false;
  EventLoop::Handle end_of_pause_;
  Clock::time_point last_progress_;
  Clock::time_point last_look_;  // For a kill that was near.
  EventLoop::Handle end_of_patience_;
  EventLoop::Handle timeout_;
};

}  // namespace derail
