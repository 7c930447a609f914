// The parts of a summary that only a campaign has.
#pragma once

#include "derail/scenarios/result/campaign.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

std::string format_shrinking(const Finding& finding, const Finding::Shrinking& shrinking);
std::string format_campaign(const Campaign& campaign, Duration elapsed);

}  // namespace derail
