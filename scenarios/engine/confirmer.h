// Replays a failure from the job's start, cold, before it counts. A job that fails now and then by itself
// should not be blamed on the fault.
#pragma once

#include "derail/scenarios/engine/trial_pool.h"

namespace derail {

struct ReplayRule {
  int needed = 2;  // How many replays must fail in the same way.
  int least = 2;   // Replays that always run. If none of them fails, no more follow.
  int most = 4;
};

struct Replays {
  int count = 0;
  int hits = 0;
  bool is_confirmed = false;
  TrialResult result;  // Of the last hit, as is the folder.
  Path folder;
};

class Confirmer {
 public:
  // Each replay gets a folder of its own in `scratch`, unless that is empty.
  Confirmer(Testbed& testbed, const Baseline& baseline, Path scratch, int side_by_side = 1)
      : testbed_(testbed), baseline_(baseline), scratch_(std::move(scratch)), side_by_side_(side_by_side) {}

  Replays replay(TrialSpec spec, FindingKind kind, ReplayRule rule) const;

 private:
  Testbed& testbed_;
  const Baseline& baseline_;
  Path scratch_;
  int side_by_side_;
};

// Moves the history and logs in `from` to `home`, and writes the finding's replay file beside them.
void store_finding(Finding& finding, Scenario replay, FindingKind kind, const Path& from, const Path& home);

// Removes what trials and findings have left in a scenario's folder.
void remove_trials(const Path& scenario_folder);
void remove_findings(const Path& scenario_folder);

}  // namespace derail
