// Keeps the steps of a long run out of memory, and reads a history whether that was done or not.
//
// Invariant: a folded step lies between two of the same attempt or rank that are not folded, with only steps
// between them. All of these are of one epoch, and none is more than one behind an earlier one. So whatever
// asks for the first or the last step on one side of another event may pass over the folds.
#pragma once

#include <functional>

#include "derail/core/history.h"

namespace derail {

class StepFolder {
 public:
  static constexpr size_t never = SIZE_MAX;
  static constexpr size_t long_history = 10'000;

  // It begins once it has been given that many events.
  explicit StepFolder(size_t events_before_folding);
  ~StepFolder();

  // Appends the event, and may fold the steps that were added last.
  void add(History& history, Event event);

 private:
  class ScratchFile;

  void fold_last_steps(std::vector<Event>& events);
  StepsFolded store(const std::vector<Event>& steps);

  size_t events_to_go_;
  size_t steps_in_a_row_ = 0;
  std::unique_ptr<ScratchFile> file_;
};

std::vector<Event> unfold(const StepsFolded& fold);
StepsFolded fold_in_memory(const std::vector<Event>& steps);

// A folded step comes with the index of its fold, and is gone once the call returns.
void for_each_event(const History& history, const std::function<void(const Event&, size_t index)>& visit);
void for_each_step(const History& history, const std::function<void(Timed<StepReported>)>& visit);

// The time of the first for which the test holds.
std::optional<Duration> find_step(const History& history,
                                  const std::function<bool(Timed<StepReported>)>& test);
bool reports_values(const History& history);

// Those that are not folded. Each attempt's first and last are among them.
std::vector<Timed<StepReported>> outer_steps(const History& history);

}  // namespace derail
