// A campaign's table of faults and its totals, for the terminal.
#pragma once

#include "derail/scenarios/result/campaign.h"

namespace derail {

std::string format_campaign(const Campaign& campaign, Duration elapsed);

}  // namespace derail
