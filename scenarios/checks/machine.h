// Whether a failure may be the machine's and not the job's.
#pragma once

#include "derail/core/history.h"
#include "derail/scenarios/checks/finding.h"

namespace derail {

// Makes a failure inconclusive if the run has met a disk that was really full.
void excuse_a_full_disk(const History& history, Judgement& judgement);

// Whether that is what this finding says.
bool is_of_a_full_disk(const Finding& finding);

}  // namespace derail
