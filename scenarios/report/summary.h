// A result as text that leads with the verdict and its cause.
#pragma once

#include <string>

#include "derail/scenarios/runner.h"

namespace derail {

// The first word is PASS, FAIL or INCONCLUSIVE. Every line is printable.
std::string format_summary(const ScenarioResult& result);

}  // namespace derail
