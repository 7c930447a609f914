// A report as JUnit XML, with one test case for each scenario.
#pragma once

#include "derail/scenarios/report/report.h"

namespace derail {

// Inconclusive is an error there and not a skip, which CI systems show as green.
std::string format_junit(const Report& report);

}  // namespace derail
