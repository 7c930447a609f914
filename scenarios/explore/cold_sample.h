// The check that a warm start has hidden nothing.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

// The warm passes to be repeated cold, as unlike each other as can be.
std::vector<Trial*> choose_cold_sample(std::deque<Trial>& trials, size_t smallest);

}  // namespace derail
