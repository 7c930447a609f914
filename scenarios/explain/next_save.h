// For a job that derail cannot see into: which values of its saves differ first after a resume.
#pragma once

#include "derail/scenarios/engine/trial.h"

namespace derail {

// `resumed` includes its last restart. Empty if no save differs, or the saves cannot be paired.
std::string describe_next_save(Workspace& workspace, const Baseline& baseline, Timeline clean,
                               Timeline resumed);

}  // namespace derail
