// Which number in a job's log, if any, is its step: one that is printed during training, and that goes on
// across a resume.
#pragma once

#include "derail/scenarios/learn/observation.h"
#include "derail/scenarios/learn/progress.h"

namespace derail {

struct StepCounter {
  ProgressGuess guess;
  bool goes_on = false;  // Otherwise no resume has shown it.
};

// Those of the first task that has any.
std::vector<ProgressGuess> guess_progress_in(const History& run);

// `resumed` is the first run up to a save, and a resume from there. It may be null.
std::optional<StepCounter> find_step_counter(const History& first, const History* resumed,
                                             const std::vector<StoredObservation>& later_runs);

// By its files alone. A job that saves on a timer may make fewer saves by chance, so that is not enough.
bool has_skipped_training(const History& first, const History& resumed,
                          const std::set<std::string>& restored);

}  // namespace derail
