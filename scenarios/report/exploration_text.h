// The parts of a summary that only the explorer has.
#pragma once

#include "derail/scenarios/result/exploration.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

std::string format_origin(const Finding& finding, const Finding::Origin& origin);

// The map of crash points, and their counts.
std::string format_exploration(const Exploration& exploration, Duration elapsed);

}  // namespace derail
