// Spares the trials of a job that hangs after many crashes from waiting out its time-outs each time.
//
// Invariant: a trial counts as hung early only if all its tasks stand where those of one that waited in full
// did.
#pragma once

#include "derail/scenarios/explore/trial.h"

namespace derail {

class KnownHangs {
 public:
  explicit KnownHangs(const Baseline& baseline) : baseline_(baseline) {}

  void learn_from(const Trial& trial);
  void forget_all() { places_.clear(); }

  // False if it has left them as they were.
  bool shorten_time_outs(const Trial& trial, Job& job) const;

  // For a trial with such time-outs. If not, it has to be run again with the full ones.
  bool can_accept(const TrialResult& result) const {
    return !result.place_of_stall || places_.contains(*result.place_of_stall);
  }

 private:
  const Baseline& baseline_;
  std::set<uint64_t> places_;
  std::optional<Duration> longest_pass_;
};

}  // namespace derail
