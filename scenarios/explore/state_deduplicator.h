// Finds crash states from which the job is bound to go on as it does from one that has been tried.
#pragma once

#include "derail/scenarios/explore/trial.h"

namespace derail {

class StateDeduplicator {
 public:
  explicit StateDeduplicator(const Baseline& baseline) : baseline_(baseline) {}

  // A trial that has been started on the same state, or has finished on one that differs only within files
  // which the job never looked at. If there is none, this one stands for its state from now on.
  const Trial* find(const Trial& trial);

  // Once it has finished.
  void learn_from(const Trial& trial);

  // The start of a resumed run is the state of the trial that it comes from.
  void note_origin(const Timeline& resumed, const Trial& origin);

  void forget_all() {
    states_.clear();
    by_names_.clear();
  }

 private:
  // The timeline unless it is a first attempt, a fingerprint, and the facts that bear on the judgement.
  using Key = std::tuple<const Timeline*, uint64_t, bool, ptrdiff_t, std::optional<int64_t>>;
  using Ignored = std::set<Path>;

  Key key_of(const Trial& trial, uint64_t fingerprint) const;

  const Baseline& baseline_;
  std::map<Key, const Trial*> states_;
  std::map<Key, std::map<Ignored, std::map<uint64_t, const Trial*>>> by_names_;  // By names alone.
};

}  // namespace derail
