// One rank under the user's own launcher, as the victim of a fault: a process of a task, and what it starts.
#pragma once

#include "derail/supervisor/task/task_run.h"

namespace derail {

class RankVictim : public Victim {
 public:
  RankVictim(TaskRun& run, Tracer& tracer, pid_t process)
      : run_(run), tracer_(tracer), process_(process), birth_(tracer.birth_of(process)) {}

  // The task's process that holds the rank. 0 if there is none.
  static pid_t find(Tracer& tracer, ProcessTreeId tree, int rank);

  pid_t process() const { return process_; }

  // The library's calls come from all of the task's ranks, so this one is treated as if it linked nothing.
  bool has_library() const override { return false; }
  bool is_in_call() const override { return false; }
  void act(protocol::Answer /*answer*/) override {}
  void sleep_at_each_step(Duration /*duration*/) override {}

  void signal_workload(int signal) override;
  void signal_all(int signal) override;
  bool divert_workload(ForcedAction forced) override { return is_there() && run_.divert(process_, forced); }
  void limit_memory(uint64_t headroom) override {
    TaskRun::limit_memory_of(is_there() ? process_ : 0, headroom);
  }
  bool is_still_stalled() const override { return run_.is_still_stalled(); }
  void after(Duration delay, std::function<void()> action) override { run_.after(delay, std::move(action)); }

 private:
  bool is_there() const;

  TaskRun& run_;
  Tracer& tracer_;
  pid_t process_;
  int64_t birth_;
};

}  // namespace derail
