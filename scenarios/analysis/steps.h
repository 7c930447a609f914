// How far training had come at each event of a history, as the job's log tells it.
#pragma once

#include "derail/core/history.h"

namespace derail {

// It follows the first task that reports any step. Steps are counts of finished steps through the whole run,
// also for a job that numbers them from 0 or within each epoch.
class StepIndex {
 public:
  explicit StepIndex(const History& history);

  bool empty() const { return marks_.empty(); }

  // How many different steps had been reported before the event.
  int count_before(size_t event) const;
  // The last one before the event, in the same attempt.
  std::optional<int64_t> at(size_t event) const;
  // Those between two events.
  std::vector<int64_t> between(size_t begin, size_t end) const;

 private:
  struct Mark {
    size_t event;
    int64_t step;
  };

  std::vector<Mark> marks_;
  std::vector<size_t> restarts_;
};

// The distance between the steps if it is always the same, and else 0. A progress bar shows whichever steps
// it finds time for.
int64_t stride_of(const std::vector<int64_t>& steps);

}  // namespace derail
