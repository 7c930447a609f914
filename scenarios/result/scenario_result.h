// All that came of one scenario under `run`, `explore` or `chaos`.
#pragma once

#include "derail/core/files.h"
#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/result/campaign.h"
#include "derail/scenarios/result/exploration.h"
#include "derail/scenarios/result/job_profile.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

struct ScenarioResult {
  std::string name;
  Runs runs;
  Judgement judgement;
  Duration grace{};
  Duration elapsed{};
  Path replay;  // Empty if none was written.
  std::optional<Exploration> exploration;
  std::optional<Campaign> campaign;
  JobProfile profile;

  // The trial, or the baseline if it did not come to a trial.
  const History& history() const;
};

}  // namespace derail
