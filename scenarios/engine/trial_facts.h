// What a trial's history says beyond its verdict, for explanations and for a campaign's figures.
#pragma once

#include "derail/scenarios/engine/trial.h"

namespace derail {

ResumeFacts resume_facts(const RunAnalysis& analysis);

std::vector<FaultCost> fault_costs(const RunAnalysis& analysis, const std::vector<Fault>& faults);

}  // namespace derail
