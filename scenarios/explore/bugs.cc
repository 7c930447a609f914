#include "derail/scenarios/explore/bugs.h"

#include <algorithm>

#include "derail/core/text.h"

namespace derail {
namespace {

using Cause = Bug::Cause;

bool is_between_saves(const Trial& trial) {
  return trial.is_plain_crash() && trial.timeline->is_between_saves(trial.cut);
}

auto position_of(const Trial& trial) { return std::pair(trial.cut.operations, trial.cut.bytes); }

class Sorter {
 public:
  Sorter(const std::deque<Trial>& trials, const Naming& naming) : naming_(naming) {
    for (const Trial& trial : trials) {
      if (!trial.is_known() || trial.is_reference) continue;
      if (trial.result.error() != nullptr) failed_.push_back(&trial);
      if (trial.is_plain_crash()) crashes_[trial.timeline].emplace(position_of(trial), &trial);
    }
  }

  std::vector<Bug> run() {
    // The broader cause comes first, and takes in what it explains.
    const auto each = [&](const std::function<bool(const Trial&)>& test,
                          const std::function<void(const Trial&)>& sort) {
      std::erase_if(failed_, [&](const Trial* trial) { return test(*trial) && (sort(*trial), true); });
    };
    each([](const Trial& trial) { return trial.timeline == nullptr; },
         [&](const Trial& trial) { add(trial, Cause::no_fault); });
    each([](const Trial& trial) { return is_between_saves(trial) && trial.timeline->attempt == 0; },
         [&](const Trial& trial) { add(trial, Cause::any_resume); });
    each([&](const Trial& trial) { return is_missing_state(trial); },
         [&](const Trial& trial) { add(trial, Cause::any_resume); });
    for (const auto& [timeline, crashes] : crashes_) {
      if (timeline->attempt == 0) sort_windows(crashes);
    }
    for (const Trial* trial : failed_) sort_the_rest(*trial);
    for (Bug& bug : bugs_) {
      std::stable_sort(bug.trials.begin(), bug.trials.end(), [&](const Trial* left, const Trial* right) {
        return rank_of(*left, bug) < rank_of(*right, bug);
      });
    }
    return bugs_;
  }

 private:
  static const std::string& kind_of(const Trial& trial) { return trial.result.error()->kind; }

  std::string shape_of(const Trial& trial) const {
    return trial.is_at_a_call() ? naming_.shape_of(trial.timeline->operation_of(trial.cut).call) : "";
  }

  // The best example is of the bug's own fault, and is the call that opens a window or ends a save.
  std::tuple<bool, bool, bool> rank_of(const Trial& trial, const Bug& bug) const {
    return {trial.family != bug.family || (trial.timeline != nullptr && trial.timeline->attempt > 0),
            !openers_.contains(&trial) &&
                !(trial.is_at_a_call() && !trial.live && trial.timeline->is_between_saves(trial.cut)),
            trial.live.has_value() && trial.family == FaultFamily::kill};
  }

  size_t add(const Trial& trial, Cause cause, bool is_apart = false) {
    auto bug = std::find_if(bugs_.begin(), bugs_.end(), [&](const Bug& known) {
      return !is_apart && known.cause == cause && known.kind == kind_of(trial) &&
             (cause != Cause::other_fault || known.family == trial.family);
    });
    if (bug == bugs_.end()) bug = bugs_.insert(bug, {cause, trial.family, kind_of(trial)});
    return join(trial, bug - bugs_.begin());
  }

  size_t join(const Trial& trial, size_t bug) {
    bugs_[bug].trials.push_back(&trial);
    return bug_of_[&trial] = bug;
  }

  // A job that resumes wrongly from a whole save does so after any fault. One that skips a save may lose
  // another in some other way as well.
  bool is_missing_state(const Trial& trial) const {
    return std::any_of(bugs_.begin(), bugs_.end(), [&](const Bug& bug) {
      return bug.cause == Cause::any_resume && bug.kind == kind_of(trial);
    });
  }

  // A window is a run of failing crash points. Windows are one bug if a call on the same kind of file opens
  // them, or if the job fails in the same words.
  template <typename Crashes>
  void sort_windows(const Crashes& crashes) {
    std::optional<std::string> window;
    for (const auto& [position, trial] : crashes) {
      if (trial->result.error() == nullptr) window.reset();
      if (std::erase(failed_, trial) == 0) continue;
      if (!window) openers_.insert(trial);
      const std::string opener = kind_of(*trial) + window.emplace(window.value_or(shape_of(*trial)));
      const std::string words = without_numbers(trial->result.error()->message);
      const auto known = windows_.contains(opener) ? windows_.find(opener) : windows_.find(words);
      const size_t bug =
          known != windows_.end() ? join(*trial, known->second) : add(*trial, Cause::torn_save, true);
      for (const std::string& key : {opener, words, kind_of(*trial) + shape_of(*trial), kind_of(*trial)})
        windows_.emplace(key, bug);
    }
  }

  // A power loss joins a kill's bug only if a kill at that very call does the same.
  std::optional<size_t> bug_of_kill_at(const Trial& trial) {
    std::vector<const Trial*> kills = {trial.twin};
    const auto& crashes = crashes_[trial.timeline];
    const auto end = crashes.upper_bound({trial.cut.operations, std::nullopt});
    for (auto kill = crashes.lower_bound({trial.cut.operations - 1, 0}); kill != end; ++kill) {
      if (!kill->second->cut.bytes || !trial.timeline->is_between_saves(trial.cut))
        kills.push_back(kill->second);
    }
    for (const Trial* kill : kills) {
      if (bug_of_.contains(kill) && kind_of(*kill) == kind_of(trial)) return bug_of_[kill];
    }
    return std::nullopt;
  }

  std::optional<size_t> window_like(const Trial& trial) const {
    auto window = windows_.find(kind_of(trial) + shape_of(trial));
    if (window == windows_.end() && kind_of(trial) == "resume-failed")
      window = windows_.find(without_numbers(trial.result.error()->message));
    // A job without a handler dies of SIGTERM as it does of SIGKILL, wherever it happens to be.
    if (window == windows_.end() && (trial.result.was_unhandled || trial.family == FaultFamily::disk_full))
      window = windows_.find(kind_of(trial));
    return window != windows_.end() && !is_between_saves(trial) ? std::optional(window->second)
                                                                : std::nullopt;
  }

  void sort_the_rest(const Trial& trial) {
    if (const auto same =
            trial.family == FaultFamily::power_loss ? bug_of_kill_at(trial) : window_like(trial)) {
      join(trial, *same);
    } else {
      add(trial, trial.timeline->attempt > 0 ? Cause::second_resume : Cause::other_fault);
    }
  }

  const Naming& naming_;
  std::vector<const Trial*> failed_;
  std::map<const Timeline*, std::map<std::pair<size_t, std::optional<uint64_t>>, const Trial*>> crashes_;
  std::vector<Bug> bugs_;
  std::map<const Trial*, size_t> bug_of_;
  std::map<std::string, size_t> windows_;
  std::set<const Trial*> openers_;
};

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
                "resume from the newest save, and order saves by their step as a number"};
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

std::vector<Bug> find_bugs(const std::deque<Trial>& trials, const Naming& naming) {
  return Sorter(trials, naming).run();
}

}  // namespace derail
