// Runs trials side by side, within a budget. The caller must have a single thread.
#pragma once

#include <deque>

#include "derail/scenarios/engine/trial.h"
#include "derail/scenarios/engine/trial_slots.h"

namespace derail {

using Deadline = std::optional<Clock::time_point>;

inline bool has_passed(Deadline deadline) { return deadline && Clock::now() >= *deadline; }

class TrialPool {
 public:
  using Callback = std::function<void(TrialResult)>;

  // A trial that is still running one clean run's time after the deadline is cut off.
  TrialPool(Testbed& testbed, const Baseline& baseline, int slots, Deadline deadline = {});

  bool has_room() const { return slots_.has_room() && to_repeat_.empty(); }
  bool is_idle() const { return slots_.is_idle() && to_repeat_.empty(); }

  void start(TrialSpec spec, Callback on_done);
  // Until one is done, or a signal comes.
  void wait();

 private:
  void launch(TrialSlots& slots, TrialSpec spec, const Callback& on_done);

  Testbed& testbed_;
  const Baseline& baseline_;
  bool has_several_slots_;
  Deadline deadline_;
  TrialSlots slots_;
  std::deque<std::pair<TrialSpec, Callback>> to_repeat_;
};

// Runs one trial with no other beside it.
TrialResult run_alone(Testbed& testbed, const Baseline& baseline, TrialSpec spec, Deadline deadline = {});

}  // namespace derail
