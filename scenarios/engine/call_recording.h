// Keeps an attempt's changes to all its files, since a history has only those to the checkpoints. Which
// moment of the run matters is known only once that has ended.
#pragma once

#include <functional>
#include <set>

#include "derail/core/history.h"

namespace derail {

class CallRecording {
 public:
  // Each call of the run, in order. Those that are `in_history` have to be all of its history's calls.
  void add(const FileCalled& call, bool is_in_history);

  // Up to that event, which is a call. False if there were too many to keep.
  bool replay(const History& history, size_t event,
              const std::function<void(const FileCalled&)>& follow) const;

  // What the job has read, moved or linked, at any time.
  const std::set<std::string>& used() const { return used_; }

 private:
  struct Change {
    FileCalled call;
    size_t place = 0;  // How many of the history's calls came before it.
  };

  void keep(const FileCalled& call);

  std::vector<Change> changes_;
  size_t place_ = 0;
  std::set<std::string> used_;
};

}  // namespace derail
