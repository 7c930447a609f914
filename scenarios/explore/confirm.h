// Replays each bug from the job's start, cold and with cores to itself, before it becomes a finding.
#pragma once

#include "derail/scenarios/engine/confirmer.h"
#include "derail/scenarios/explore/bugs.h"

namespace derail {

// Leaves a folder for each finding in `folder`, with its replay file, history and logs.
std::vector<Finding> confirm(const std::vector<Bug>& bugs, const Baseline& baseline,
                             const Confirmer& confirmer, const Path& folder,
                             const std::vector<std::string>& resume_flags);

// Adds the state that is lost to the bug's finding, which is a confirmed `diverged`.
void explain_bug(const Bug& bug, Finding& finding, Testbed& testbed, const Baseline& baseline,
                 Deadline deadline);

}  // namespace derail
