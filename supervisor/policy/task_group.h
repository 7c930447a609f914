// The attempts of a job's tasks: which is the latest of each, and what those share, which is their ports and
// their segment. When to start and stop them is the Supervisor's decision, and a Executor runs them.
#pragma once

#include "derail/supervisor/local/local_executor.h"

namespace derail {

class Coordinator;

class TaskGroup {
 public:
  TaskGroup(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
            Recorder& recorder, const Executor::Listener& listener);
  ~TaskGroup();

  const CurrentRuns& runs() const { return current_; }
  TaskRun* find(const std::string& task) const { return find_run(current_, task); }
  Tracer& tracer() { return local_.tracer(); }
  Injector& injector() { return local_.injector(); }
  bool has_seen_a_save() const { return options_.has_saved || executor_->has_seen_a_save(); }
  bool is_tracing() const { return executor_->is_tracing(); }

  void start_first_attempt();

  // Starts the whole job again, with new ports and a new segment, or else only the given tasks. They use
  // `resume_command` if `may_resume`.
  void restart_all(bool may_resume);
  void restart(const std::vector<TaskRun*>& ended, bool may_resume);

  // Starts a task that is not running, or one that the job did not have. `role` applies to this start alone,
  // or to every start of a new task.
  void start_one(const Role& role, int index);

  // The same for a task that some other process plays. Returns the variables that make it that task.
  Environment lend(TaskRun& ended);
  void take_back(TaskRun& lent, ExitStatus status);

  // On a node, where the coordinator decides all this. `follow` begins an attempt of the group, or tells of
  // tasks that have moved within one.
  void follow(int attempt, const Placement& placement);
  TaskRun& start_as_told(size_t rank, int attempt, bool may_resume);

  // As in Executor and LocalExecutor.
  void finalize(const std::vector<TaskRun*>& ended) { executor_->finalize(ended); }
  bool heal(TaskRun& run) { return local_.heal(run); }
  std::optional<Crashed> hand_over_crash(pid_t pid) { return local_.hand_over_crash(pid); }

  // No fault fires on it from now on.
  void spare(const TaskRun& run) { injector().schedule().task_ending(run.info.rank); }

  void after_turn();
  void set_output_paused(bool paused);
  Stalled inspect();

  // Once no process is left.
  void wrap_up();

 private:
  void renew_meeting_place(int attempt, const Placement& placement);
  void begin_attempt();
  ScopedFd open_log(const Attempt& who) const;
  void announce_restart(const std::vector<TaskRun*>& ended, bool may_resume);
  TaskRun& succeed(const TaskRun& ended);
  void start(const std::vector<TaskRun*>& ended, bool may_resume);
  void launch(TaskRun& run, const Role& role, bool may_resume);
  void look_at_files(FilesSeen::Moment moment);

  const Job& job_;
  Workspace& workspace_;
  const RunOptions& options_;
  Recorder& recorder_;
  std::function<void()> on_loop_stall_;
  std::vector<TaskInfo> tasks_;
  int attempt_ = 0;                  // Of the whole group.
  std::map<int, Role> added_roles_;  // By rank.
  ScopedFd logs_;                    // Opened before the confinement, which may hide that folder.

  CurrentRuns current_;
  LocalExecutor local_;
  std::unique_ptr<Coordinator> coordinator_;
  Executor* executor_;  // One of those two.

  std::optional<TaskEnvironments> environments_;
  std::shared_ptr<Segment> segment_;
  bool output_paused_ = false;
};

}  // namespace derail
