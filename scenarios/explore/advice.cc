// What a bug is called, and what usually puts it right.
#include <algorithm>

#include "derail/scenarios/explore/bugs.h"

namespace derail {
namespace {

using Cause = Bug::Cause;

struct Advice {
  const char* diagnosis;
  const char* fix;
};

Advice advice_for_other_fault(const Bug& bug) {
  switch (bug.family) {
    case FaultFamily::power_loss:
      if (bug.kind == "lost-progress")
        return {"a power loss can undo a completed save",
                "fsync the folder after the rename, and before removing older checkpoints; SQLite needs "
                "synchronous=EXTRA"};
      return {"a save does not survive a power loss",
              "write, fsync the file, rename it, and then fsync its folder; write any marker last"};
    case FaultFamily::disk_full:
      if (bug.kind == "swallowed-error")
        return {"a failed write goes unnoticed",
                "let the error end the job, also from a background writer, and publish nothing after it"};
      return {"a full disk is not survived",
              "keep the old checkpoint until the new one is whole, and publish nothing after a failed write"};
    case FaultFamily::preempt:
      return {
          "a preemption is not survived",
          "only set a flag in the SIGTERM handler, and have all ranks agree to save at the end of a step"};
    case FaultFamily::kill:
      break;
  }
  return {"something outside the job's folder does not survive a kill",
          "keep state under the checkpoints, and clear stale locks and shared memory at the start"};
}

Advice advice_for(const Bug& bug) {
  if (bug.kind == "leak")
    return {"the job leaves something behind",
            "wait for child processes and unlink shared memory before exiting"};
  const auto is_outside_saves = [](const Trial* trial) {
    return trial->is_at_a_call() && !trial->live &&
           !trial->timeline->operation_of(trial->cut).is_on_checkpoints;
  };
  const auto is_before_any_save = [&](const Trial* trial) {
    return is_outside_saves(trial) && trial->timeline->attempt == 0 &&
           trial->cut.operations <= trial->timeline->saves.at(0).begin;
  };
  if (bug.cause == Cause::any_resume && std::any_of(bug.trials.begin(), bug.trials.end(), is_before_any_save))
    return {"what a killed run leaves behind spoils the next",
            "clear stale locks and markers at the start, or use flock"};
  if (bug.cause == Cause::torn_save && is_outside_saves(bug.trials[0]))
    return {"a file outside the checkpoints gets out of step with them",
            "write it atomically, or cut it back to the checkpoint's step when resuming"};
  switch (bug.cause) {
    case Cause::no_fault:
      return {"the job breaks when a writer is slow",
              "put a barrier between ranks that touch one path, and copy the state before a background save"};
    case Cause::any_resume:
      if (bug.kind == "lost-progress")
        return {"a complete save is not used",
                "resume from the newest save, and order saves by their step as a number; if the job needs a "
                "flag to resume, give derail a `resume_command` or --resume"};
      if (bug.kind != "diverged")
        return {"a complete save cannot be resumed from",
                "check the resume path and command against what a save really holds"};
      if (!bug.trials[0]->timeline->faults.empty() &&
          bug.trials[0]->timeline->operation_of(bug.trials[0]->cut).is_in_background)
        return {"a complete save does not bring all state back",
                "copy the state before a background save begins; save the step, optimizer, scheduler, random "
                "generators and data position"};
      return {"some state is never saved or restored",
              "save and restore the step, optimizer, scheduler, scaler, random generators and data position"};
    case Cause::torn_save:
      if (bug.kind == "lost-progress")
        return {"there is a moment without the last checkpoint",
                "rename the new checkpoint over the old, or remove the old only after the new is in place"};
      if (bug.kind == "diverged")
        return {"a save can tear, and the job resumes from parts that do not match",
                "put all parts in one file, or in a new folder that one rename publishes"};
      return {"a save can tear",
              "write under a temporary name and rename when all ranks are done; resume only from saves that "
              "are complete"};
    case Cause::second_resume:
      return {"a resumed job's own saves cannot be relied on",
              "save the live objects rather than what was loaded, and leave the checkpoint untouched while "
              "restoring"};
    case Cause::other_fault:
      break;
  }
  return advice_for_other_fault(bug);
}

}  // namespace

std::string Bug::diagnosis() const { return advice_for(*this).diagnosis; }
std::string Bug::usual_fix() const { return advice_for(*this).fix; }

}  // namespace derail
