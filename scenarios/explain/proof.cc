#include "derail/scenarios/explain/proof.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

namespace derail {
namespace {

class ProofSearch {
 public:
  using Trial = std::function<bool(const std::vector<std::string>&)>;

  ProofSearch(std::vector<Suspect> suspects, int most_trials, const Trial& trial)
      : suspects_(std::move(suspects)), trials_left_(most_trials), trial_(trial) {
    std::ranges::stable_sort(suspects_, {}, &Suspect::priority);
  }

  Proof run() {
    proof_.has_rejoined = widen();
    while (proof_.has_rejoined && count_ > 0 && settle_last()) continue;
    for (size_t index = 0; proof_.has_rejoined && index < count_; ++index)
      proof_.unsettled.push_back(suspects_[index].id);
    std::ranges::reverse(proof_.needed);
    return proof_;
  }

 private:
  // With the needed parts and the first `count` suspects. Nothing once the trials have run out.
  std::optional<bool> rejoins(size_t count) {
    std::set<std::string> ids(proof_.needed.begin(), proof_.needed.end());
    for (size_t index = 0; index < count; ++index) ids.insert(suspects_[index].id);
    if (!known_.contains(ids) && trials_left_-- > 0) known_[ids] = trial_({ids.begin(), ids.end()});
    return known_.contains(ids) ? std::optional(known_[ids]) : std::nullopt;
  }

  // One priority after another, since putting back a job's bookkeeping can do harm.
  bool widen() {
    while (count_ < suspects_.size()) {
      too_few_ = count_;
      const int priority = suspects_[count_].priority;
      while (count_ < suspects_.size() && suspects_[count_].priority == priority) ++count_;
      if (rejoins(count_) == true) return true;
    }
    return false;
  }

  // Finds the shortest run of suspects that does it. Its last one is needed. False if the trials run out.
  bool settle_last() {
    for (bool is_first_try = true; !too_few_ || *too_few_ + 1 < count_; is_first_try = false) {
      const size_t least = too_few_ ? *too_few_ + 1 : 0;
      size_t middle = (least + count_ - 1) / 2;
      if (is_likely_cause(suspects_[count_ - 1].priority)) {
        middle = count_ - 1;
      } else if (is_first_try && !too_few_) {
        middle = std::ranges::count_if(suspects_,
                                       [](const Suspect& one) { return is_likely_cause(one.priority); });
      }
      const std::optional<bool> has_rejoined = rejoins(middle);
      if (!has_rejoined) return false;
      *has_rejoined ? static_cast<void>(count_ = middle) : static_cast<void>(too_few_ = middle);
      if (count_ == 0) return true;
    }
    proof_.needed.push_back(suspects_[--count_].id);
    too_few_.reset();
    return true;
  }

  std::vector<Suspect> suspects_;
  int trials_left_;
  const Trial& trial_;
  std::map<std::set<std::string>, bool> known_ = {{{}, false}};
  size_t count_ = 0;               // So many suspects are enough, beside the needed parts.
  std::optional<size_t> too_few_;  // And so many are not.
  Proof proof_;
};

}  // namespace

Proof find_needed_parts(std::vector<Suspect> suspects, int most_trials,
                        const std::function<bool(const std::vector<std::string>&)>& rejoins) {
  return ProofSearch(std::move(suspects), most_trials, rejoins).run();
}

}  // namespace derail
