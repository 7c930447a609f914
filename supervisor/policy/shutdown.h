// Ends all tasks of a job, for a restart or for good. The supervisor and each node's agent have one.
//
//   idle -> stopping -> done (for a restart)
//                    -> awaiting_leftovers -> killing -> done
#pragma once

#include "derail/supervisor/task/executor.h"

namespace derail {

class Shutdown {
 public:
  enum class Goal {
    restart,
    end,        // What the tasks leave running gets the grace period too, and is then a leak.
    interrupt,  // It is killed at once. So are the tasks, if this is asked for twice.
  };

  Shutdown(EventLoop& loop, Recorder& recorder, Executor& executor, Duration grace)
      : loop_(loop), recorder_(recorder), executor_(executor), grace_(grace) {}

  // Sends SIGTERM, and SIGKILL after the grace period. A later call only changes the goal.
  void begin(Goal goal);
  void kill_now();

  // Call it after each turn of the event loop. True once it is done.
  bool advance();

  // Also if a restart was meant, and a task did not die.
  bool ends_the_job() const { return goal_ != Goal::restart; }
  void reset() { phase_ = Phase::idle; }  // After a restart.

 private:
  enum class Phase { idle, stopping, awaiting_leftovers, killing, done };

  // The processes of a task that ended by itself may be leaks, so they are recorded first.
  bool must_lose_its_processes(const TaskState& run) const {
    return !ends_the_job() || !run.ended_by_itself();
  }
  void await_leftovers();
  void finish();

  EventLoop& loop_;
  Recorder& recorder_;
  Executor& executor_;
  Duration grace_;
  Phase phase_ = Phase::idle;
  Goal goal_ = Goal::restart;
  EventLoop::Handle deadline_;
};

}  // namespace derail
