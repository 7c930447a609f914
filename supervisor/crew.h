// The tasks of a job as processes: starts them, and connects each to its output, its library and its faults.
// When to start and stop them is the Supervisor's decision.
#pragma once

#include <sys/resource.h>

#include <deque>

#include "derail/supervisor/task/environment.h"
#include "derail/supervisor/task/progress_reader.h"
#include "derail/supervisor/task/worker_links.h"

namespace derail {

class Crew {
 public:
  struct Listener {
    std::function<void(TaskRun&)> on_exit;
    std::function<void(bool is_step)> on_progress;
    std::function<void()> on_distraction;  // The loop was busy for a while, and heard nothing.
  };

  Crew(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop, Recorder& recorder,
       Listener listener);

  const CurrentRuns& runs() const { return current_; }
  Tracer& tracer() { return tracer_; }
  bool has_seen_a_save() const { return progress_.has_seen_a_save(); }

  // Starts every task, with new ports and a new segment, or else only the given ones again. Later attempts
  // use `resume_command` if `may_resume`.
  void start_all(bool may_resume);
  void restart(const std::vector<TaskRun*>& ended, bool may_resume);

  // No fault fires on it from now on.
  void spare(const TaskRun& run) { injector_.schedule().task_ending(run.info.rank); }

  void set_output_paused(bool paused);
  void drain_output();
  void look_at_files(FilesSeen::Moment moment);

  // The stacks of all tasks that have a process, taken at one moment.
  std::vector<StalledTask> take_stacks();

 private:
  void announce_restart(const std::vector<TaskRun*>& ended, bool may_resume);
  void start(const std::vector<TaskInfo>& tasks, bool may_resume);
  void launch(TaskRun& run, bool may_resume);
  void note_begun(TaskRun& run);
  void on_process_exit(Family family, pid_t pid, ExitStatus status, Clock::time_point ending_since);
  void on_crash(Family family, Crashed crash, Clock::time_point when);
  std::optional<WorkerLinks::Welcome> on_hello(const Attempt& who, pid_t pid);

  const Job& job_;
  Workspace& workspace_;
  const RunOptions& options_;
  Recorder& recorder_;
  Listener listener_;
  std::vector<TaskInfo> tasks_;
  rlimit descriptor_limit_{};
  ScopedFd logs_;
  Tracer tracer_;
  CrashWatch crashes_;
  TaskRun::Tools tools_;
  std::deque<TaskRun> all_;  // By family.
  CurrentRuns current_;
  Injector injector_;
  ProgressReader progress_;
  std::optional<WorkerLinks> links_;
  std::optional<TaskEnvironments> environments_;
  std::shared_ptr<Segment> segment_;
  bool output_paused_ = false;
};

}  // namespace derail
