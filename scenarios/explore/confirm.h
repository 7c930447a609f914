// Replays each bug from the job's start, alone and as a user would, before it becomes a finding.
#pragma once

#include "derail/scenarios/explore/bugs.h"
#include "derail/scenarios/explore/slots.h"

namespace derail {

// Leaves a folder for each finding in `folder`, with its replay file, history and logs.
std::vector<Finding> confirm(const std::vector<Bug>& bugs, const Subject& subject, Testbed& testbed,
                             const Path& folder);

}  // namespace derail
