// The summary of a campaign: its findings, and what each kind of fault has cost.
#pragma once

#include "derail/scenarios/runner.h"

namespace derail {

std::string format_campaign(const ScenarioResult& result, const Campaign& campaign);

}  // namespace derail
