// The tasks of a job as processes: starts them, and connects each to its output, its library and its faults.
// When to start and stop them is the Supervisor's decision.
#pragma once

#include <sys/resource.h>

#include <deque>

#include "derail/supervisor/disk/file_watch.h"
#include "derail/supervisor/disk/look_watch.h"
#include "derail/supervisor/task/environment.h"
#include "derail/supervisor/task/progress_reader.h"
#include "derail/supervisor/task/shared_memory_watch.h"
#include "derail/supervisor/task/worker_links.h"
#include "derail/supervisor/warm/hand_over.h"

namespace derail {

class Coordinator;

class Crew {
 public:
  struct Listener {
    std::function<void(TaskRun&)> on_exit;
    std::function<void(bool is_step)> on_progress;
    std::function<void()> on_distraction;  // The loop was busy for a while, and heard nothing.
  };

  Crew(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop, Recorder& recorder,
       Listener listener);
  ~Crew();

  const CurrentRuns& runs() const { return current_; }
  TaskRun* find(const std::string& task) const;
  Tracer& tracer() { return tracer_; }
  Injector& injector() { return injector_; }
  bool has_seen_a_save() const;
  bool is_tracing() const;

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

  // Takes in the last of what attempts have done, before others replace them.
  void see_off(const std::vector<TaskRun*>& ended);

  // False if there was nothing to heal.
  bool heal(TaskRun& run);

  // No fault fires on it from now on.
  void spare(const TaskRun& run) { injector_.schedule().task_ending(run.info.rank); }

  // For a supervisor within the job, whose task that process was.
  std::optional<Crashed> hand_over_crash(pid_t pid);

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
  void watch_files();
  void catch_up(TaskRun& caller);
  Tracer::Next on_trapped_call(pid_t thread);
  void on_exec(Family family, pid_t pid);
  void on_process_exit(Family family, pid_t pid, ExitStatus status, Clock::time_point ending_since);
  void on_crash(Family family, Crashed crash, Clock::time_point when);
  std::optional<WorkerLinks::Welcome> on_hello(const Attempt& who, pid_t pid);

  const Job& job_;
  Workspace& workspace_;
  const RunOptions& options_;
  Recorder& recorder_;
  Listener listener_;
  std::vector<TaskInfo> tasks_;
  int attempt_ = 0;                  // Of the whole group.
  std::map<int, Role> added_roles_;  // By rank.
  rlimit descriptor_limit_{};
  ScopedFd logs_;
  Tracer tracer_;
  CrashWatch crashes_;
  SharedMemoryWatch shared_memory_;
  TaskRun::Tools tools_;
  std::deque<TaskRun> all_;  // By family.
  CurrentRuns current_;
  Injector injector_;
  ProgressReader progress_;
  std::optional<WorkerLinks> links_;
  std::optional<FileWatch> files_;
  std::optional<LookWatch> looks_;
  std::optional<HandOver> hand_over_;
  std::vector<const Filter*> filters_;  // Of all the watches.
  std::unique_ptr<Network> network_;
  std::unique_ptr<Coordinator> coordinator_;
  std::optional<TaskEnvironments> environments_;
  std::shared_ptr<Segment> segment_;
  std::deque<Crashed> recent_crashes_;
  bool output_paused_ = false;
  bool has_spawned_ = false;
};

}  // namespace derail
