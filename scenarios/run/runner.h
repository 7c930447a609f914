// Runs a scenario: the baseline if it needs one, the trial, and then the checks.
#pragma once

#include <functional>

#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/testbed.h"
#include "derail/scenarios/result/scenario_result.h"

namespace derail {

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

  bool folds_steps = false;  // In the histories of long runs (core/folded_steps.h).
};

ScenarioResult run_scenario(const Scenario& scenario, const RunnerOptions& options);

}  // namespace derail
