// Some of a task's processes as the victim of a fault: a rank under the user's own launcher, that launcher,
// or a loader's worker.
#pragma once

#include "derail/supervisor/task/task_run.h"

namespace derail {

// The process that trains as that rank. 0 if there is none.
pid_t find_rank(Tracer& tracer, ProcessTreeId tree, int rank);

// That of the rank, or else the task's workload unless that only launches. Below srun it is the task of the
// step.
pid_t find_trainer(Tracer& tracer, const TaskRun& run, std::optional<int> rank);

// Those that `choice` names, of the whole task or of one rank. Not for the workload.
std::vector<pid_t> find_processes(Tracer& tracer, const TaskRun& run, ProcessChoice choice,
                                  std::optional<int> rank);

class ProcessVictim : public Victim {
 public:
  // A rank takes what it has started with it.
  ProcessVictim(TaskRun& run, Tracer& tracer, const std::vector<pid_t>& processes, bool is_a_rank);

  pid_t process() const;  // The first that is still there, or 0.

  // The library's calls come from all of the task's ranks, so this one is treated as if it linked nothing.
  bool has_library() const override { return false; }
  bool is_in_call() const override { return false; }
  void act(protocol::Answer /*answer*/) override {}
  void sleep_at_each_step(Duration /*duration*/) override {}

  void signal_workload(int signal) override;
  void signal_all(int signal) override;
  bool divert_workload(ForcedAction forced) override {
    return process() != 0 && run_.divert(process(), forced);
  }
  void limit_memory(uint64_t headroom) override { TaskRun::limit_memory_of(process(), headroom); }
  bool is_still_stalled() const override { return run_.is_still_stalled(); }
  void after(Duration delay, std::function<void()> action) override { run_.after(delay, std::move(action)); }

 private:
  std::vector<pid_t> living() const;

  TaskRun& run_;
  Tracer& tracer_;
  std::map<pid_t, int64_t> births_;
  bool is_a_rank_;
};

}  // namespace derail
