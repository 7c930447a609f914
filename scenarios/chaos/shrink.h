// Takes faults out of a schedule that failed for as long as it still fails, and makes a finding of the rest.
#pragma once

#include "derail/scenarios/chaos/bout.h"

namespace derail {

struct Defeat {
  int64_t number = 0;  // Of the run.
  Schedule schedule;
  Bout bout;
  int64_t alike = 0;  // Runs that failed with the same kind of finding, this one too.
};

// Takes the whole workspace. Leaves the replay file, and the history and logs of a replay, in `folder`.
Finding shrink(const Defeat& defeat, Testbed& testbed, const Subject& subject, const Path& folder);

// Likewise.
Bout run_bout_alone(Testbed& testbed, const Subject& subject, const Schedule& schedule, const Path& folder);

}  // namespace derail
