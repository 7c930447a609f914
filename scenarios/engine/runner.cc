#include "derail/scenarios/engine/runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/checks/differences.h"
#include "derail/scenarios/engine/confirmer.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

// A comparison with the baseline can go wrong by chance. A crash or a hang that was seen has happened.
bool needs_replay(const Finding& finding) {
  using enum FindingKind;
  return finding.severity == Severity::error &&
         (finding.kind == diverged || finding.kind == lost_progress || finding.kind == resume_failed ||
          finding.kind == swallowed_error);
}

class Runner {
 public:
  Runner(const Scenario& scenario, const RunnerOptions& options, ScenarioResult& result)
      : options_(options),
        result_(result),
        baseline_{.scenario = scenario, .trace = options.trace},
        testbed_(scenario.job, options.report_folder) {}

  void run() {
    const Scenario& scenario = baseline_.scenario;
    Runs& runs = result_.runs;
    if (scenario.expect.same_as_baseline)
      runs.baseline = baseline_.clean.baseline = run_stage(Stage::baseline);
    if ((!runs.baseline || !baseline_failure(scenario, *runs.baseline)) && !was_interrupted())
      runs.trial = run_stage(Stage::trial);
    result_.judgement = judge(scenario, runs);
    if (!runs.baseline || !runs.trial || was_interrupted()) return;
    const std::vector<Finding>& findings = result_.judgement.findings;
    const bool differs = runs.trial->outcome() == scenario.expect.outcome &&
                         differs_from_baseline(scenario, *runs.baseline, *runs.trial);
    if (!differs && std::ranges::none_of(findings, needs_replay)) return;
    runs.second_baseline = baseline_.clean.second_baseline = run_stage(Stage::second_baseline);
    result_.judgement = judge(scenario, runs);
    if (can_replay(*runs.trial)) confirm();
  }

 private:
  History run_stage(Stage stage) {
    RunPlan plan =
        stage == Stage::trial
            ? plan_trial(baseline_,
                         {.scenario = baseline_.scenario, .folder = options_.folder, .name_call_sites = true})
            : plan_clean_run(baseline_, stage, options_.folder);
    plan.options.accepts_commands = stage == Stage::trial;
    plan.options.inherited_descriptor = options_.inherited_descriptor;
    if (options_.observe) plan.observer = options_.observe(stage, testbed_.workspace().root());
    Scenario bounded = baseline_.scenario;
    if (stage == Stage::trial) plan.options.initial_tasks = options_.initial_tasks;
    // A test bounds its trial by joining it, but cannot reach the baseline.
    if (options_.initial_tasks && stage != Stage::trial && !bounded.job.timeout)
      bounded.job.timeout = Job().timeout;
    return testbed_.run(bounded, std::move(plan));
  }

  // What a test or a person did to the job while it ran is in no scenario.
  bool can_replay(const History& trial) const {
    return !options_.initial_tasks && options_.inherited_descriptor < 0 && trial.all<FaultAdded>().empty() &&
           baseline_.scenario.job.nodes == 0;
  }

  void confirm() {
    Judgement& judgement = result_.judgement;
    const auto found = std::ranges::find_if(judgement.findings, needs_replay);
    if (found == judgement.findings.end()) return;
    std::string doubt;
    if (const auto failure =
            baseline_failure(baseline_.scenario, baseline_.clean.second_baseline.value_or(History()))) {
      doubt = "in a run without faults that was made afterwards, " + *failure;
    } else {
      if (options_.on_replay) options_.on_replay();
      const Replays replays =
          Confirmer(testbed_, baseline_, {})
              .replay({baseline_.scenario}, found->kind, {.needed = 1, .least = 1, .most = 4});
      if (replays.is_confirmed) return;
      doubt = fmt::format("{} did not", counted(replays.count, "replay"));
    }
    for (Finding& finding : judgement.findings) {
      if (needs_replay(finding))
        finding = {
            FindingKind::not_confirmed, Severity::inconclusive,
            fmt::format("the run failed with {}, and {}: {}", name_of(finding.kind), doubt, finding.message)};
    }
    judgement.sort();
  }

  const RunnerOptions& options_;
  ScenarioResult& result_;
  Baseline baseline_;
  Testbed testbed_;
};

}  // namespace

ScenarioResult result_of(const Scenario& scenario, const std::function<void(ScenarioResult&)>& work) {
  const Clock::time_point start = Clock::now();
  ScenarioResult result{.name = scenario.name, .grace = scenario.job.grace};
  try {
    work(result);
  } catch (const std::runtime_error& error) {
    result.judgement.doubt(FindingKind::not_checked,
                           fmt::format("derail could not do its work: {}", error.what()));
  }
  result.judgement.sort();
  result.elapsed = Clock::now() - start;
  return result;
}

ScenarioResult run_scenario(const Scenario& scenario, const RunnerOptions& options) {
  return result_of(scenario, [&](ScenarioResult& result) {
    if (!options.folder.empty()) remove_all_results(options.folder);
    if (was_interrupted()) {
      result.judgement = judge(scenario, result.runs);
    } else {
      Runner(scenario, options, result).run();
    }
    if (!options.folder.empty() && !scenario.replay.empty() && !result.judgement.findings.empty()) {
      std::filesystem::create_directories(options.folder);
      write_file(options.folder / "replay.yaml", scenario.replay);
      result.replay = options.folder / "replay.yaml";
    }
  });
}

}  // namespace derail
