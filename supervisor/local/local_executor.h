// The tasks on this machine as processes: starts them, and connects each to the tracer, its output, its
// library, its faults and the watches on its calls.
//
// Every supervisor has one. A coordinator's starts nothing, and only lends its tracer and its injector.
#pragma once

#include <sys/resource.h>

#include <deque>

#include "derail/supervisor/intercept/syscall_interceptor.h"
#include "derail/supervisor/local/progress_reader.h"
#include "derail/supervisor/local/worker_links.h"
#include "derail/supervisor/python/hand_over.h"
#include "derail/supervisor/task/executor.h"
#include "derail/supervisor/task/injector.h"

namespace derail {

class LocalExecutor : public Executor {
 public:
  // Confines the calling process to the workspace. `on_fault` is called after each fault that has fired.
  LocalExecutor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                Recorder& recorder, const CurrentRuns& current, Listener listener,
                std::function<void()> on_fault);
  ~LocalExecutor() override;

  Tracer& tracer() { return tracer_; }
  Injector& injector() { return injector_; }
  Placement placement() const;

  // Before the first `add_run`.
  void leave_tasks_to(RemoteTasks& remote);

  // It lasts as long as this does, since processes of an attempt may outlive it.
  TaskRun& add_run(const TaskInfo& task, int attempt, std::shared_ptr<Segment> segment);

  void launch(TaskRun& run, Start start) override;
  void finalize(const std::vector<TaskRun*>& ended) override;
  void close() override;
  Stalled inspect() override;
  void set_output_paused(bool paused) override;
  bool has_seen_a_save() const override;
  bool is_tracing() const override { return tracer_.is_tracing(); }

  // For a task that some other process has played.
  void end_without_process(TaskRun& run, ExitStatus status);

  // False if there was nothing to heal.
  bool heal(TaskRun& run);

  // For a supervisor within the job, whose task that process was.
  std::optional<Crashed> hand_over_crash(pid_t pid);

  // Removes the shared memory that the job has left, and records it.
  void sweep_shared_memory();

 private:
  TaskHooks task_hooks();
  void catch_up(TaskRun& caller);
  void on_exec(ProcessTreeId tree, pid_t pid);
  void on_process_exit(ProcessTreeId tree, pid_t pid, ExitStatus status, Clock::time_point ending_since);
  void on_crash(ProcessTreeId tree, Crashed crash, Clock::time_point when);
  std::optional<WorkerLinks::Welcome> on_hello(const Attempt& who, pid_t pid);

  const Job& job_;
  Workspace& workspace_;
  const RunOptions& options_;
  Recorder& recorder_;
  const CurrentRuns& current_;
  Listener listener_;
  rlimit descriptor_limit_{};

  Tracer tracer_;
  CrashWatch crashes_;
  SyscallInterceptor interceptor_;
  TaskRun::Tools tools_;
  std::deque<TaskRun> all_;  // By family.
  Injector injector_;
  ProgressReader progress_;
  std::optional<WorkerLinks> links_;
  std::optional<HandOver> hand_over_;
  std::unique_ptr<Network> network_;

  std::deque<Crashed> recent_crashes_;
  bool output_paused_ = false;
  bool has_spawned_ = false;
};

}  // namespace derail
