// The scenario file that `derail init` writes: what `derail explore` would learn, and one fault.
#pragma once

#include "derail/scenarios/learn/first_run.h"
#include "derail/scenarios/result/scenario_result.h"

namespace derail {

struct Draft {
  std::string text;       // Empty if the job failed.
  ScenarioResult result;  // What was learned, and what keeps the file from passing.
};

// `folder` is where the file is to go. A time-out that the job does not have is learned.
Draft draft_scenario(const Scenario& given, const LearnOptions& options, const Path& folder,
                     const std::vector<JobProfile::Fact>& deployment_facts = {});

}  // namespace derail
