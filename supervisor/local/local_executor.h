// Runs tasks as processes of this machine, and connects each to the tracer, its output, the worker library,
// its faults and the interceptor of its system calls. No process outlives it.
#pragma once

#include <deque>

#include "derail/supervisor/intercept/syscall_interceptor.h"
#include "derail/supervisor/local/launched_ranks.h"
#include "derail/supervisor/local/process_survey.h"
#include "derail/supervisor/local/progress_reader.h"
#include "derail/supervisor/local/worker_links.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/python/warm_starter.h"
#include "derail/supervisor/task/executor.h"
#include "derail/supervisor/task/injector.h"
#include "derail/supervisor/task/inspection.h"
#include "derail/supervisor/task/task_environments.h"

namespace derail {

class LocalExecutor final : public Executor {
 public:
  // Confines the calling process to the workspace, and takes over its children.
  LocalExecutor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                Recorder& recorder, std::optional<OuterSupervisor> outer);
  ~LocalExecutor() override;

  // For a node's agent. `place` begins the attempt if it is a new one, and otherwise notes that tasks have
  // moved.
  void place(int attempt, const Placement& placement);
  Injector& injector() { return injector_; }

  void begin_attempt(int attempt) override;
  TaskState& add_run(const TaskInfo& task, int attempt) override;
  void start(const std::vector<Start>& starts) override;
  void stop(TaskState& run) override;
  void kill(TaskState& run) override;
  bool has_processes(const TaskState& run) override {
    return !tracer_.members(TaskRun::of(run).tree).empty();
  }
  void finalize(const CurrentRuns& ended) override;
  void pass_restart_point(const CurrentRuns& ended) override { injector_.pass_restart_point(ended); }
  bool close() override;
  void remove_leaked_memory() override;
  void add_fault(const Fault& fault) override { injector_.add(fault); }
  bool heal(TaskState& run) override;
  Stalled inspect() override { return inspect_tasks(runs_, *segment_, tracer_, outer_); }
  bool has_seen_a_save() const override;
  uint64_t changes() const override { return tracer_.changes(); }
  void after_turn(bool is_congested) override;

  bool has_any_process() override { return tracer_.has_children(); }
  void record_leaked_processes() override;
  void kill_all() override { tracer_.kill_all(); }
  void signal_all(TaskState& run, int signal) override { TaskRun::of(run).signal_all(signal); }
  Freeze freeze_of(const TaskState& run) override;
  void add_task(const TaskInfo& task) override;
  Environment start_external(TaskState& run, const Role& role) override;
  void end_external(TaskState& run, ExitStatus status) override;
  std::optional<Crashed> hand_over_crash(pid_t process) override;
  std::vector<ProcessStacks> stacks_of(const std::vector<pid_t>& processes) override {
    return take_stacks(processes, tracer_, outer_);
  }

 private:
  TaskHooks task_hooks();
  void launch(TaskRun& run, const Role& role, bool may_resume);
  void send_stop_signal(TaskRun& run, int signal);
  void read_last_output(const CurrentRuns& ended);
  void catch_up(TaskRun& caller);
  void on_exec(ProcessTreeId tree, pid_t pid);
  void on_signal(pid_t thread, int signal);
  void on_thread_ending(pid_t thread);
  Tracer::Next on_trapped_call(pid_t thread);
  void on_call_result(pid_t thread);
  void find_ranks(TaskRun& run, pid_t process);
  void on_process_exit(ProcessTreeId tree, pid_t pid, ExitStatus status, Clock::time_point ending_since);
  void on_crash(ProcessTreeId tree, Crashed crash, Clock::time_point when);

  // What comes through the workers' socket, in worker_messages.cc.
  WorkerLinks::Listener link_listener();
  TaskRun* running(const Attempt& who);
  std::optional<WorkerLinks::HelloReply> on_hello(const Attempt& who, pid_t pid, bool accepts_a_rank);
  protocol::Answer on_lone_message(const Attempt& who, pid_t pid, const protocol::Message& message,
                                   std::string_view text);
  bool requeue(TaskRun& run, protocol::Requeue how);

  const Job& job_;
  Workspace& workspace_;
  const RunOptions& options_;
  Recorder& recorder_;
  std::optional<OuterSupervisor> outer_;
  LogFolder logs_;
  rlimit descriptor_limit_ = raise_descriptor_limit();  // The tasks get the one that derail was given.

  Tracer tracer_;
  CrashWatch crashes_;
  SyscallInterceptor interceptor_;
  TaskRun::Tools tools_;
  std::deque<TaskRun> all_;  // By process tree.
  Injector injector_;
  ProgressReader progress_;
  LaunchedRanks ranks_;
  std::optional<ProcessSurvey> survey_;
  std::optional<WorkerLinks> links_;
  std::optional<WarmStarter> warm_starter_;
  std::unique_ptr<Network> network_;

  // What the tasks share during one attempt of the job.
  std::optional<int> attempt_;
  std::optional<TaskEnvironments> environments_;
  bool is_submitted_again_ = false;      // The next attempt is a new job to Slurm.
  std::vector<int> submitted_attempts_;  // Those that the job has asked for with `sbatch`.
  std::optional<Segment> segment_;

  std::vector<TaskInfo> added_tasks_;
  std::deque<Crashed> recent_crashes_;
  std::map<pid_t, std::optional<int>> linked_ranks_;  // A message may be read after its sender has gone.
  bool is_on_a_node_ = false;
  bool output_paused_ = false;
  bool has_spawned_ = false;
};

}  // namespace derail
