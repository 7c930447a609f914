// Scenario files as tests.
#pragma once

#include "derail/core/files.h"
#include "derail/testing/result.h"

namespace derail::testing {

// Throws an InputError for a bad file.
Result run_scenario_file(const Path& file);

// Registers a test for each scenario file in the folder. It fails unless the verdict is pass, so also if it
// is inconclusive. A folder without scenarios yields a failing test. Call this before RUN_ALL_TESTS():
//
//   const bool registered = derail::testing::register_scenarios("Recovery", "tests/scenarios");
bool register_scenarios(const std::string& suite, const Path& folder);

}  // namespace derail::testing
