// A scenario as a file.
#pragma once

#include "derail/scenarios/spec/scenario.h"

namespace derail {

// It runs from any folder. Of the expectations, it has those about the baseline and `resumed_at_least`.
std::string write_scenario(const Scenario& scenario, const std::string& description);

}  // namespace derail
