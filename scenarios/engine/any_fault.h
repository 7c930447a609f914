// A scenario without its own faults, for a command that chooses others.
#pragma once

#include "derail/scenarios/spec/scenario.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

// Keeps what the file expects of any run. What it expects of its own faults goes with them, and is named in a
// warning.
Scenario without_own_faults(const Scenario& given, Judgement& judgement);

}  // namespace derail
