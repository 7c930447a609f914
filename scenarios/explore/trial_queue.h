// The trials that are to be run: the lowest priority first, and among equals the one that came first.
#pragma once

#include <queue>

#include "derail/scenarios/explore/trial.h"

namespace derail {

class TrialQueue {
 public:
  bool empty() const { return entries_.empty(); }
  int64_t size() const { return std::ssize(entries_); }

  void push(int priority, Trial& trial) { entries_.push({priority, pushed_++, &trial}); }
  Trial& pop() {
    Trial& first = *entries_.top().trial;
    entries_.pop();
    return first;
  }

 private:
  struct Entry {
    int priority;
    uint32_t order;
    Trial* trial;

    auto operator<=>(const Entry&) const = default;
  };

  std::priority_queue<Entry, std::deque<Entry>, std::greater<>> entries_;
  uint32_t pushed_ = 0;
};

}  // namespace derail
