// Whether a job's writes have failed, and it has claimed success all the same.
#pragma once

#include "derail/scenarios/checks/check.h"

namespace derail::checks {

// It takes the place of the findings that follow from it.
void report_swallowed_error(const Evidence& evidence, Judgement& judgement);

}  // namespace derail::checks
