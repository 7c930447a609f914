// Takes faults out of a schedule that failed for as long as it still fails, and makes a finding of the rest.
#pragma once

#include "derail/scenarios/chaos/schedule.h"
#include "derail/scenarios/engine/trial_pool.h"

namespace derail {

struct FailingSchedule {
  int64_t number = 0;  // Of the run.
  Schedule schedule;
  TrialResult result;
  int64_t alike = 0;  // Runs that failed with the same kind of finding, this one too.
};

TrialSpec spec_of(const Baseline& baseline, const Schedule& schedule);

// A nan or bit-flip fault loosens a trial's expectations. If it never fired, this is the trial to make
// instead.
std::optional<TrialSpec> stricter_spec(const Baseline& baseline, TrialSpec spec, const TrialResult& result);

// Takes the whole workspace. Leaves the replay file, and the history and logs of a replay, in `folder`. After
// the deadline it only replays.
Finding shrink(const FailingSchedule& failing, Testbed& testbed, const Baseline& baseline, const Path& folder,
               Deadline deadline);

}  // namespace derail
