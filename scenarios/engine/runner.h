// Runs a scenario: the baseline if it needs one, the trial, and then the checks.
#pragma once

#include <functional>

#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/testbed.h"
#include "derail/scenarios/result/scenario_result.h"

namespace derail {

// One of `count` parts of the work, counting from 1. With a count of 0 it is not split.
struct Shard {
  int number = 1;
  int count = 0;
};

struct RunnerOptions {
  bool trace = true;
  Path report_folder;  // The whole report's, if any. It is left out of the job's copy of its source.
  Path folder;         // This scenario's place for histories and logs, if any.

  // Called as each run begins, with the folder of its sockets, for the observer of that run.
  std::function<Observer(Stage, const Path& root)> observe;

  // As in RunOptions. The first applies to the trial alone.
  std::optional<std::set<std::string>> initial_tasks;
  int inherited_descriptor = -1;

  std::function<void()> on_replay;  // Before a failure is replayed.
};

// Times `work`, which fills in the result. A failure of derail's own becomes an inconclusive result.
ScenarioResult result_of(const Scenario& scenario, const std::function<void(ScenarioResult&)>& work);

ScenarioResult run_scenario(const Scenario& scenario, const RunnerOptions& options);

}  // namespace derail
