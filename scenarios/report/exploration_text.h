// What the explorer found, as text.
#pragma once

#include <string>

#include "derail/scenarios/runner.h"

namespace derail {

// The verdict, each finding with its place and its usual fix, each save as a strip, and how much was tried.
std::string format_exploration(const ScenarioResult& result, const Exploration& exploration);

}  // namespace derail
