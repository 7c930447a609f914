// schedules.jsonl, which has a line for each run of a campaign.
#pragma once

#include "derail/scenarios/engine/trial.h"

namespace derail {

std::string line_for(int64_t number, const Scenario& scenario, const TrialResult& trial);

}  // namespace derail
