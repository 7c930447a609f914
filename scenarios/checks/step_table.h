// One task's reports, in the order of their steps. It borrows the history.
#pragma once

#include <deque>
#include <map>

#include "derail/core/history.h"

namespace derail {

// Only steps that start again in each epoch need their epoch. Otherwise it does harm: a job that resumes in
// the middle of an epoch may not announce it.
struct StepKey {
  static constexpr int64_t no_epoch = INT64_MIN;

  int64_t epoch = no_epoch;
  int64_t step = 0;

  auto operator<=>(const StepKey&) const = default;
};

StepKey key_of(const StepReported& step, bool with_epoch);
std::string describe(const StepKey& key);

class StepTable {
 public:
  struct Row {
    StepKey key;
    uint32_t event = 0;
    uint32_t place_in_fold = 0;

    auto operator<=>(const Row&) const = default;
  };

  // For each task that reports any step.
  static std::map<std::string, StepTable> of_tasks(const History& history, bool with_epoch);

  const std::deque<Row>& rows() const { return rows_; }
  const std::set<int>& attempts() const { return attempts_; }
  bool contains(const StepKey& key) const;

  // Several ranks may print into one task's pipe. They are valid until the next call.
  std::vector<const StepReported*> reports_of(const StepKey& key);

 private:
  const History* history_ = nullptr;
  std::deque<Row> rows_;
  std::set<int> attempts_;
  std::map<uint32_t, std::vector<Event>> unfolded_;  // By event.
};

}  // namespace derail
