// Names the state that a resume has lost, and proves it by putting it back (docs/state.md).
#pragma once

#include "derail/scenarios/engine/trial_pool.h"

namespace derail {

inline constexpr int most_trials_for_lost_state = 10;

// `finding` is a confirmed `diverged`, and `spec` a trial that shows it. The finding's verdict never changes.
// Where the state cannot be seen, it gets a note of why.
void explain_lost_state(Finding& finding, Testbed& testbed, const Baseline& baseline, TrialSpec spec,
                        Deadline deadline = {});

}  // namespace derail
