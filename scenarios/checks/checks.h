// Runs every check on a trial. check.h says what a check is.
#pragma once

#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/checks/check.h"
#include "derail/scenarios/checks/differences.h"
#include "derail/scenarios/spec/scenario.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

// If a check throws, the verdict is at best inconclusive.
Judgement judge(const Scenario& scenario, const Runs& runs);
// The same for a run that is not the trial of `runs`.
Judgement judge(const Scenario& scenario, const Runs& runs, const RunAnalysis& analysis);

// Why a run without faults is no use as a baseline, if it is not.
std::optional<std::string> baseline_failure(const Scenario& scenario, const History& baseline);

}  // namespace derail
