#include "derail/scenarios/runner.h"

#include <fmt/core.h>

#include "derail/supervisor/interruption.h"

namespace derail {
namespace {

void run_stages(const Scenario& scenario, const RunnerOptions& options, Runs& runs) {
  Testbed testbed(scenario.job, options.report_folder);
  const auto run = [&](Stage stage) {
    RunPlan plan{stage, options_for(scenario, stage, runs.baseline ? &*runs.baseline : nullptr),
                 folder_of(options.folder, stage)};
    plan.options.trace = options.trace;
    plan.options.inherited_descriptor = options.inherited_descriptor;
    if (options.observe) plan.observer = options.observe(stage, testbed.workspace().root());
    Scenario bounded = scenario;
    if (stage == Stage::trial) plan.options.initial_tasks = options.initial_tasks;
    // A test bounds its trial by joining it, but cannot reach the baseline.
    if (options.initial_tasks && stage != Stage::trial && !scenario.job.timeout)
      bounded.job.timeout = Job().timeout;
    return testbed.run(bounded, std::move(plan));
  };
  if (scenario.expect.same_as_baseline) {
    runs.baseline = run(Stage::baseline);
    if (baseline_failure(scenario, *runs.baseline) || was_interrupted()) return;
  }
  runs.trial = run(Stage::trial);
  if (runs.baseline && !was_interrupted() && runs.trial->outcome() == scenario.expect.outcome &&
      differs_from_baseline(scenario, *runs.baseline, *runs.trial)) {
    runs.second_baseline = run(Stage::second_baseline);
  }
}

}  // namespace

const History& ScenarioResult::history() const {
  static const History none;
  if (runs.trial) return *runs.trial;
  return runs.baseline ? *runs.baseline : none;
}

ScenarioResult run_scenario(const Scenario& scenario, const RunnerOptions& options) {
  const Clock::time_point start = Clock::now();
  ScenarioResult result{.name = scenario.name, .grace = scenario.job.grace};
  try {
    if (!options.folder.empty()) remove_all_results(options.folder);
    if (!was_interrupted()) run_stages(scenario, options, result.runs);
    result.judgement = judge(scenario, result.runs);
    if (!options.folder.empty() && !scenario.replay.empty() && !result.judgement.findings.empty()) {
      std::filesystem::create_directories(options.folder);
      write_file(options.folder / "replay.yaml", scenario.replay);
      result.replay = options.folder / "replay.yaml";
    }
  } catch (const std::runtime_error& error) {
    result.judgement.doubt("not-checked", fmt::format("derail could not do its work: {}", error.what()));
  }
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
