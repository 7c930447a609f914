// Which calls of a run are safe to crash at, as the trials have shown.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"
#include "derail/scenarios/result/exploration.h"

namespace derail {

// A call is marked safe from a fault only if all of that fault's points there have passed.
Exploration::Run crash_map_of(const Timeline& timeline, const std::deque<Trial>& trials);

}  // namespace derail
