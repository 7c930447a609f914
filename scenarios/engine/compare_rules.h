// The rules by which a scenario's files are compared.
#pragma once

#include "derail/checkpoint/compare/compare.h"
#include "derail/scenarios/spec/scenario.h"

namespace derail {

// With the Pythons that the job's commands name or would find.
CompareRules compare_rules_of(const Scenario& scenario);

}  // namespace derail
