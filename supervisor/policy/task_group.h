// The tasks of a job and the numbers of their attempts. It has an Executor start them, and records the
// restarts. When that happens is the Supervisor's decision.
#pragma once

#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/task/executor.h"

namespace derail {

// The files whose presence is recorded after each fault, at each restart and at the end.
struct WatchedFiles {
  Path folder;
  std::vector<std::string> globs;
};

class TaskGroup {
 public:
  TaskGroup(const Job& job, Executor& executor, Recorder& recorder, WatchedFiles watched)
      : job_(job), executor_(executor), recorder_(recorder), watched_(std::move(watched)) {}

  void start_first_attempt(const PolicyOptions& options);

  // Starts the whole job again, with new ports, or else only the given tasks. They use `resume_command` if
  // `may_resume`.
  void restart_all(bool may_resume);
  void restart(const CurrentRuns& ended, bool may_resume);

  // Starts a task that is not running, or one that the job did not have. `role` applies to this start alone,
  // or to every start of a new task.
  void start_one(const Role& role, int index);
  Environment start_external(TaskState& last);  // As in Executor.

  void record_watched_files(FilesSeen::Moment moment);

 private:
  void record_restart(const CurrentRuns& ended, bool may_resume);
  TaskState& run_after(TaskState& last);
  void start(const CurrentRuns& last_runs, bool may_resume);

  const Job& job_;
  Executor& executor_;
  Recorder& recorder_;
  WatchedFiles watched_;
  std::vector<TaskInfo> tasks_ = all_tasks_of(job_);
  std::map<int, Role> added_roles_;  // By rank.
  int attempt_ = 0;                  // Of the whole job.
};

}  // namespace derail
