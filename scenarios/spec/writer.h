// A scenario as a file.
#pragma once

#include "derail/scenarios/spec/scenario.h"

namespace derail {

// It has all that a file can say, and leaves out what is the default. It runs from any folder if the job's
// `source` is absolute.
std::string write_scenario(const Scenario& scenario, const std::string& description);

}  // namespace derail
