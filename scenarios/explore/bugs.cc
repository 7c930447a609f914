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

// A fault that goes by the clock lands elsewhere in each replay, and so does a signal that a launcher passes
// on.
int raciness_of(const Trial& trial) {
  if (!trial.live || trial.live->empty()) return 0;
  const Fault& fault = trial.live->back();
  if (fault.when.delay > Duration::zero() || fault.when.after > Duration::zero() || fault.when.step) return 2;
  return trial.family == FaultFamily::preempt && !rank_in(fault.target) ? 1 : 0;
}

class BugClassifier {
 public:
  BugClassifier(const std::deque<Trial>& trials, const PathNormalizer& normalizer) : normalizer_(normalizer) {
    for (const Trial& trial : trials) {
      if (!trial.is_known()) continue;
      can_resume_ =
          can_resume_ || (is_between_saves(trial) && trial.result->error() == nullptr &&
                          trial.result->resume.has_restored && !trial.result->resume.is_after_training);
      if (trial.result->error() != nullptr && !trial.is_for_another_shard) failed_.push_back(&trial);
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
    each([](const Trial& trial) { return trial.result->error()->reason == Reason::over_the_limit; },
         [&](const Trial& trial) { add(trial, Cause::over_the_limit); });
    each([](const Trial& trial) { return is_between_saves(trial) && trial.timeline->attempt == 0; },
         [&](const Trial& trial) { add(trial, Cause::any_resume); });
    each([&](const Trial& trial) { return is_missing_state(trial); },
         [&](const Trial& trial) { add(trial, Cause::any_resume); });
    for (const auto& [timeline, crashes] : crashes_) {
      if (timeline->attempt == 0) sort_windows(crashes);
    }
    for (const Trial* trial : failed_) sort_the_rest(*trial);
    merge_divergence_into_unused_save();
    for (Bug& bug : bugs_) {
      std::stable_sort(bug.trials.begin(), bug.trials.end(), [&](const Trial* left, const Trial* right) {
        return rank_of(*left, bug) < rank_of(*right, bug);
      });
      bug.next_safe = next_safe_after(*bug.trials[0]);
    }
    return bugs_;
  }

 private:
  static const std::string& kind_of(const Trial& trial) { return name_of(trial.result->error()->kind); }

  static std::string words_of(const Trial& trial) { return without_numbers(trial.result->error()->message); }

  std::string shape_of(const Trial& trial) const {
    return trial.is_at_a_call() ? normalizer_.shape_of(trial.timeline->operation_of(trial.cut).call) : "";
  }

  // A job that starts over may end with other files too. That is no second bug.
  void merge_divergence_into_unused_save() {
    const auto find = [&](FindingKind kind) {
      return std::ranges::find_if(
          bugs_, [&](const Bug& bug) { return bug.cause == Cause::any_resume && bug.kind == kind; });
    };
    const auto unused = find(FindingKind::lost_progress);
    const auto diverged = find(FindingKind::diverged);
    if (unused == bugs_.end() || diverged == bugs_.end() ||
        std::ranges::any_of(diverged->trials,
                            [](const Trial* trial) { return !trial->result->resume.files_read.empty(); }))
      return;
    unused->trials.insert(unused->trials.end(), diverged->trials.begin(), diverged->trials.end());
    bugs_.erase(diverged);
  }

  const Trial* next_safe_after(const Trial& trial) {
    const auto& crashes = crashes_[trial.timeline];
    // What fails once a save is whole is another bug.
    const auto safe =
        std::find_if(crashes.upper_bound(position_of(trial)), crashes.end(), [&](const auto& crash) {
          return crash.second->result->error() == nullptr || is_between_saves(*crash.second);
        });
    return safe != crashes.end() ? safe->second : nullptr;
  }

  // The best example is of the bug's own fault, and is the call that opens a window or ends a save.
  std::tuple<bool, bool, int, bool, bool> rank_of(const Trial& trial, const Bug& bug) const {
    return {trial.result->error()->kind != bug.kind,
            trial.family != bug.family || (trial.timeline != nullptr && trial.timeline->attempt > 0),
            raciness_of(trial),
            !openers_.contains(&trial) &&
                !(trial.is_at_a_call() && !trial.live && trial.timeline->is_between_saves(trial.cut)),
            trial.live.has_value() && trial.family == FaultFamily::kill};
  }

  size_t add(const Trial& trial, Cause cause, bool is_apart = false) {
    auto bug = std::ranges::find_if(bugs_, [&](const Bug& known) {
      return !is_apart && known.cause == cause && name_of(known.kind) == kind_of(trial) &&
             (cause != Cause::other_fault ||
              (known.family == trial.family &&
               known.trials[0]->is_a_partial_kill() == trial.is_a_partial_kill()));
    });
    if (bug == bugs_.end()) bug = bugs_.insert(bug, {cause, trial.family, trial.result->error()->kind});
    return join(trial, bug - bugs_.begin());
  }

  size_t join(const Trial& trial, size_t bug) {
    bugs_[bug].trials.push_back(&trial);
    return bug_of_[&trial] = bug;
  }

  // A job that resumes wrongly from a whole save does so after any fault. One that skips a save may lose
  // another in some other way as well, and one that fails on its last save alone may also fail on a torn one.
  bool is_missing_state(const Trial& trial) const {
    const auto has_same_words = [&](const Trial* other) { return words_of(*other) == words_of(trial); };
    return std::ranges::any_of(bugs_, [&](const Bug& bug) {
      if (bug.cause != Cause::any_resume || name_of(bug.kind) != kind_of(trial)) return false;
      return bug.kind != FindingKind::resume_failed || !can_resume_ ||
             std::ranges::any_of(bug.trials, has_same_words);
    });
  }

  // A window is a run of failing crash points, however each of them fails. Windows are one bug if a call on
  // the same kind of file opens them, or if the job fails in the same words.
  template <typename Crashes>
  void sort_windows(const Crashes& crashes) {
    std::optional<size_t> window;
    for (const auto& [position, trial] : crashes) {
      if (trial->result->error() == nullptr) window.reset();
      if (std::erase(failed_, trial) == 0) continue;
      const std::string opener = "opens " + shape_of(*trial);
      const std::string words = words_of(*trial);
      if (window) {
        join(*trial, *window);
      } else {
        openers_.insert(trial);
        const auto known = windows_.contains(opener) ? windows_.find(opener) : windows_.find(words);
        window = known != windows_.end() ? join(*trial, known->second) : add(*trial, Cause::torn_save, true);
        windows_.emplace(opener, *window);
      }
      for (const std::string& key : {words, kind_of(*trial) + shape_of(*trial), kind_of(*trial)})
        windows_.emplace(key, *window);
    }
  }

  // A power loss joins a kill's bug only if a kill at that very call does the same.
  std::optional<size_t> bug_of_kill_at(const Trial& trial) {
    std::vector<const Trial*> kills = {trial.duplicate_of};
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
    if (window == windows_.end() && trial.result->error()->kind == FindingKind::resume_failed)
      window = windows_.find(words_of(trial));
    // A job without a handler dies of SIGTERM as it does of SIGKILL, wherever it happens to be.
    if (window == windows_.end() &&
        (trial.result->was_unhandled || trial.family == FaultFamily::disk_full ||
         trial.family == FaultFamily::io_error || trial.is_a_partial_kill() ||
         (trial.family == FaultFamily::raise && trial.result->error()->kind == FindingKind::resume_failed)))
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

  const PathNormalizer& normalizer_;
  std::vector<const Trial*> failed_;
  std::map<const Timeline*, std::map<std::pair<size_t, std::optional<uint64_t>>, const Trial*>> crashes_;
  std::vector<Bug> bugs_;
  std::map<const Trial*, size_t> bug_of_;
  std::map<std::string, size_t> windows_;
  std::set<const Trial*> openers_;
  bool can_resume_ = false;  // From some whole save amid training.
};

}  // namespace

std::vector<Bug> find_bugs(const std::deque<Trial>& trials, const PathNormalizer& normalizer) {
  return BugClassifier(trials, normalizer).run();
}

}  // namespace derail
