#include "derail/scenarios/run/runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/folded_steps.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/differences.h"
#include "derail/scenarios/engine/confirmer.h"
#include "derail/scenarios/engine/noise.h"
#include "derail/scenarios/explain/lost_state.h"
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

bool asks_for_steps(const Scenario& scenario) {
  const Expectations& expect = scenario.expect;
  return std::ranges::any_of(scenario.job.faults,
                             [](const Fault& fault) { return fault.when.step.has_value(); }) ||
         !expect.resumed_at.empty() || expect.max_lost_steps || expect.resumed_at_least > 1 ||
         expect.recovered_within;
}

class Runner {
 public:
  Runner(const Scenario& scenario, const RunnerOptions& options, ScenarioResult& result)
      : options_(options),
        result_(result),
        baseline_{.scenario = scenario, .trace = options.trace},
        testbed_(scenario.job, options.report_folder) {
    baseline_.watches_steps = asks_for_steps(scenario) && !scenario.job.progress && scenario.job.nodes == 0 &&
                              !options.initial_tasks;
  }

  void run() {
    const Scenario given = baseline_.scenario;
    run_and_judge();
    if (does_not_repeat() && !given.job.entropy)
      repeat_with([](Scenario& scenario) { record_entropy(scenario); });
    if (does_not_repeat() && may_be_noisy(baseline_.scenario) && measure_spread())
      repeat_with([&](Scenario& scenario) { allow_noise(scenario, spread_); });
    result_.profile.facts =
        describe_noise(given, baseline_.scenario, spread_, result_.runs.baseline.value_or(History()));
    for (const JobProfile::Fact& fact :
         does_not_repeat() ? std::vector<JobProfile::Fact>() : result_.profile.facts)
      result_.judgement.confirm(fmt::format("{} ({})", fact.text, fact.evidence));
    explain();
  }

 private:
  void run_and_judge() {
    const Scenario& scenario = baseline_.scenario;
    Runs& runs = result_.runs = baseline_.clean = {};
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

  bool does_not_repeat() const {
    const Judgement& judgement = result_.judgement;
    const auto is_noise = [](const Finding& finding) {
      return finding.kind == FindingKind::not_repeatable && finding.reason == Reason::other &&
             !finding.expected;
    };
    return judgement.verdict() == Verdict::inconclusive &&
           std::ranges::any_of(judgement.findings, is_noise) && options_.trace &&
           !baseline_.scenario.baseline && result_.runs.trial && can_replay(*result_.runs.trial) &&
           !was_interrupted();
  }

  // The change is taken back if the job fails with it.
  void repeat_with(const std::function<void(Scenario&)>& change) {
    const Scenario before = baseline_.scenario;
    change(baseline_.scenario);
    run_and_judge();
    if (result_.runs.trial || was_interrupted()) return;
    baseline_.scenario = before;
    run_and_judge();
  }

  // From the clean run that has just ended, and one more that is watched. False if its state cannot be seen.
  bool measure_spread() {
    const Scenario& scenario = baseline_.scenario;
    const auto add = [&](const History& run) {
      spread_ = std::max(
          spread_, spread_between(scenario, testbed_.workspace(), baseline_.clean.baseline.value_or(run), run,
                                  testbed_.expected_outputs()));
    };
    add(baseline_.clean.second_baseline.value_or(History()));
    if (spread_ == 0) return false;
    RunPlan plan = plan_clean_run(baseline_, Stage::second_baseline, {});
    plan.options.state = StateWatch{.reports_steps = baseline_.watches_steps, .records = true};
    const History watched = testbed_.run(scenario, std::move(plan));
    add(watched);
    const auto why = why_state_is_unseen(watched);
    if (why) result_.judgement.warn(FindingKind::not_checked, "the noise was not allowed for, since " + *why);
    return !why && !baseline_failure(scenario, watched);
  }

  void explain() {
    std::vector<Finding>& findings = result_.judgement.findings;
    const auto diverged = std::ranges::find_if(findings, [](const Finding& finding) {
      return finding.kind == FindingKind::diverged && finding.severity == Severity::error;
    });
    const std::optional<History>& trial = result_.runs.trial;
    if (diverged != findings.end() && trial && can_replay(*trial) && options_.trace &&
        !baseline_.scenario.baseline && !trial->all<Restarted>().empty() &&
        !result_.judgement.fails_with(FindingKind::lost_progress))
      explain_lost_state(*diverged, testbed_, baseline_, {baseline_.scenario});
  }

  // A plain loop is found at its first save, so the watcher can count its steps only from the next run on.
  History run_stage(Stage stage) {
    History history = run_once(stage);
    const bool has_found_a_loop = baseline_.watches_steps && outer_steps(history).empty() &&
                                  !history.all<StateCompared>().empty() && can_replay(history);
    return has_found_a_loop && !std::exchange(has_found_a_loop_, true) && !was_interrupted() ? run_once(stage)
                                                                                             : history;
  }

  History run_once(Stage stage) {
    if (!options_.folder.empty()) remove_results(folder_of(options_.folder, stage));
    RunPlan plan =
        stage == Stage::trial
            ? plan_trial(baseline_,
                         {.scenario = baseline_.scenario, .folder = options_.folder, .name_call_sites = true})
            : plan_clean_run(baseline_, stage, options_.folder);
    plan.options.accepts_commands = stage == Stage::trial;
    plan.options.inherited_descriptor = options_.inherited_descriptor;
    if (options_.folds_steps) plan.options.events_before_folding = StepFolder::long_history;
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
  double spread_ = 0;
  bool has_found_a_loop_ = false;
};

}  // namespace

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
