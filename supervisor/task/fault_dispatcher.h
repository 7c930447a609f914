// Fires the faults that the schedule says are due, records them, and notes what they mean for their targets.
//
// By itself it fires only those that damage files, which takes no access to the tasks' processes. That is
// what the coordinator of several nodes needs. Injector adds the rest.
#pragma once

#include "derail/inject/schedule.h"
#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"
#include "derail/supervisor/task/task_state.h"

namespace derail {

class FaultDispatcher {
 public:
  FaultDispatcher(const Job& job, const Workspace& workspace, const RecordingOptions& options,
                  EventLoop& loop, Recorder& recorder, const CurrentRuns& runs,
                  std::function<void()> on_fired);
  virtual ~FaultDispatcher() = default;

  FaultSchedule& schedule() { return schedule_; }

  // Before the task's process exists, and once it has executed its program.
  void task_starting(TaskState& run);
  void task_began(TaskState& run);

  // As in Executor.
  void add(const Fault& fault);
  void pass_restart_point(const CurrentRuns& ended);

  void fire(const std::vector<Firing>& due);
  void note_fired_elsewhere(const FaultFired& fired, TaskState& run);
  void note_files_watched() { are_files_watched_ = true; }

 protected:
  virtual bool can_fire(const FaultKind& kind) const { return kind.effect == Effect::damage; }
  // Throws an Error if it misfires.
  virtual FaultFired fire_at(size_t index, TaskState& run) { return apply(index, run, context_for(index)); }
  // Nothing unless what the fault is aimed at is yet to come.
  virtual std::optional<Duration> time_to_wait(size_t /*index*/, TaskState& /*run*/) { return std::nullopt; }
  virtual void on_schedule_changed(TaskState& /*run*/) {}

  FaultContext context_for(size_t index) const;
  FaultFired apply(size_t index, const TaskState& run, const FaultContext& context) const;

  // Both throw an InputError.
  static void require_watched_files(bool are_watched);
  void require_separate_networks() const;

  const Job& job_;
  FaultSchedule schedule_;
  bool are_files_watched_ = false;

 private:
  bool precedes_the_task(const Firing& firing) const;
  void fire_later(const Firing& firing);
  void fire_now(size_t index, TaskState& run);
  void note_effect(const FaultFired& fired, TaskState& run);

  const Workspace& workspace_;
  EventLoop& loop_;
  Recorder& recorder_;
  const CurrentRuns& runs_;
  std::function<void()> on_fired_;
  std::list<EventLoop::Handle> delayed_damage_;
};

}  // namespace derail
