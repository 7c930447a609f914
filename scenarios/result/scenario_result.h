// All that came of one scenario under `run`, `explore` or `chaos`.
#pragma once

#include "derail/core/files.h"
#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/result/campaign.h"
#include "derail/scenarios/result/exploration.h"
#include "derail/scenarios/result/job_profile.h"
#include "derail/scenarios/spec/scenario.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

// One of `count` parts of the work, counting from 1. With a count of 0 it is not split.
struct Shard {
  int number = 1;
  int count = 0;
};

struct ScenarioResult {
  std::string name;
  Runs runs;
  Judgement judgement;
  Duration grace{};
  bool expects_a_hang = false;
  Duration elapsed{};
  Path replay;  // Empty if none was written.
  std::optional<Exploration> exploration;
  std::optional<Campaign> campaign;
  JobProfile profile;

  // The trial, or the baseline if it did not come to a trial.
  const History& history() const;
};

// Times `work`, which fills in the result. A failure of derail's own becomes an inconclusive result.
ScenarioResult result_of(const Scenario& scenario, const std::function<void(ScenarioResult&)>& work);

}  // namespace derail
