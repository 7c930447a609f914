// The explorer's map of crash points and their counts, for the terminal.
#pragma once

#include "derail/scenarios/result/exploration.h"

namespace derail {

std::string format_exploration(const Exploration& exploration, Duration elapsed);

}  // namespace derail
