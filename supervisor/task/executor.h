// Where the tasks of a job run: on this machine, or on the nodes of its agents.
#pragma once

#include "derail/supervisor/job/environment.h"
#include "derail/supervisor/task/task_run.h"

namespace derail {

class Executor {
 public:
  struct Listener {
    std::function<void(TaskRun&)> on_exit;
    std::function<void(bool is_step)> on_progress;
    std::function<void()> on_loop_stall;  // The loop was busy for a while, and heard nothing.
  };

  struct Start {
    const Role& role;
    const TaskEnvironments& environments;
    bool may_resume = false;
    ScopedFd log;  // Not valid if none is kept.
  };

  virtual ~Executor() = default;

  virtual void launch(TaskRun& run, Start start) = 0;

  // Takes in the last of what attempts have done, before others replace them.
  virtual void finalize(const std::vector<TaskRun*>& ended) = 0;

  // The same once no process is left.
  virtual void close() = 0;

  virtual Stalled inspect() = 0;
  virtual void set_output_paused(bool paused) = 0;
  virtual bool has_seen_a_save() const = 0;
  virtual bool is_tracing() const = 0;
};

}  // namespace derail
