// Fires the faults that have a `file` trigger, at the calls that the file watch shows it.
#pragma once

#include <map>

#include "derail/supervisor/intercept/task_hooks.h"
#include "derail/supervisor/loop/recorder.h"

namespace derail {

class FileTriggers {
 public:
  // What one call sets off.
  struct Due {
    std::vector<Firing> before;
    std::vector<Firing> after;
    std::optional<uint64_t> torn_at;  // Only this much of the write is to land.
    std::vector<size_t> counted_by;   // The faults whose `nth` it counts for.
  };

  FileTriggers(Tracer& tracer, Recorder& recorder, FaultSchedule& schedule, const TaskHooks& hooks,
               bool names_call_sites)
      : tracer_(tracer),
        recorder_(recorder),
        schedule_(schedule),
        hooks_(hooks),
        names_call_sites_(names_call_sites) {}

  Due count(const FileCall& call);
  void discount(const Due& due) { schedule_.discount(due.counted_by); }  // For a call that has failed.

  // For stores through a memory map, which have been made already. All is due after them. To die before or
  // amid them, the job has to have all but `torn_at` bytes taken back.
  Due count_stores(const FileCall& call);

  // True if a fault has been aimed at a process, rather than at the disk.
  bool fire(pid_t thread, const FileCall& call, const std::vector<Firing>& due);
  bool is_aimed_at_a_process(const Firing& firing) const {
    return schedule_.kind(firing.fault).effect < Effect::damage;
  }

  // Positive while a fatal fault is on its way to the thread's process, which must change no file meanwhile.
  Duration time_left_to_die(pid_t thread) const;
  void on_exit(pid_t process) { dying_until_.erase(process); }

 private:
  const FileTrigger& trigger_of(const Firing& firing) const {
    return *schedule_.fault(firing.fault).when.file;
  }

  Tracer& tracer_;
  Recorder& recorder_;
  FaultSchedule& schedule_;
  const TaskHooks& hooks_;
  bool names_call_sites_;
  std::map<pid_t, Clock::time_point> dying_until_;  // By process.
};

}  // namespace derail
