// The checkers. Each is a pure function of the scenario and of histories, so none needs a process.
// To add one, write its function and list it in checks.cc.
#pragma once

#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/spec/scenario.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

// If a checker throws, the verdict is at best inconclusive.
Judgement judge(const Scenario& scenario, const Runs& runs);
// The same for a run that is not the trial of `runs`.
Judgement judge(const Scenario& scenario, const Runs& runs, const RunAnalysis& analysis);

// Why a run without faults is no use as a baseline, if it is not.
std::optional<std::string> baseline_failure(const Scenario& scenario, const History& baseline);

struct StepDifference {
  std::string text;
  const StepReported* report = nullptr;  // The run's, unless the difference is a step that it lacks.
  std::string value;                     // The name of the one that differs, if any.
};

// The first difference in steps or reported values, and the same as text alone.
std::optional<StepDifference> locate_step_difference(const History& baseline, const History& run,
                                                     double tolerance, const std::vector<std::string>& ignore,
                                                     bool may_lose_lines = false);
std::optional<std::string> first_step_difference(const History& baseline, const History& run,
                                                 double tolerance,
                                                 const std::vector<std::string>& ignore = {});

// All in which a second clean run is not known to equal the first.
std::vector<std::string> differences_between(const History& baseline, const History& second,
                                             const Expectations& expect);

// Whether the trial differs from the baseline in anything that is compared, records included.
bool differs_from_baseline(const Scenario& scenario, const History& baseline, const History& trial);

namespace checks {

struct Evidence {
  const Scenario& scenario;
  const Runs& runs;
  const RunAnalysis& analysis;  // Of the trial, as are the next two.
  const History& history;
  const ExitAttribution& endings;

  // Every fault took place and nobody pressed Ctrl-C. Otherwise an unmet expectation says nothing of the job.
  bool went_as_planned;
};

bool have_all_faults_landed(const Scenario& scenario, const History& history, const ExitAttribution& endings);
bool is_expected(const Expectations& expect, const Ending& ending, const Crashed& crash);

void faults_fired(const Evidence& evidence, Judgement& judgement);
void failures(const Evidence& evidence, Judgement& judgement);
void outcome(const Evidence& evidence, Judgement& judgement);
void resumed_in_place(const Evidence& evidence, Judgement& judgement);
void fallbacks(const Evidence& evidence, Judgement& judgement);
void same_as_baseline(const Evidence& evidence, Judgement& judgement);
void expected_crashes(const Evidence& evidence, Judgement& judgement);
void expected_exit_codes(const Evidence& evidence, Judgement& judgement);
void expected_hang(const Evidence& evidence, Judgement& judgement);
void expected_output(const Evidence& evidence, Judgement& judgement);
void expected_files(const Evidence& evidence, Judgement& judgement);
void peers_exit_in_time(const Evidence& evidence, Judgement& judgement);
void recovered_in_time(const Evidence& evidence, Judgement& judgement);
void ranks_agree(const Evidence& evidence, Judgement& judgement);
void expected_values(const Evidence& evidence, Judgement& judgement);
void same_records(const Evidence& evidence, Judgement& judgement);
void nothing_left(const Evidence& evidence, Judgement& judgement);
void limitations(const Evidence& evidence, Judgement& judgement);

// The one step in which a finding gives way to another that explains it.
void reconcile(const Evidence& evidence, Judgement& judgement);

// Whether this is a checkpoint of another step than the baseline's last, which is then bound to differ.
bool is_save_of_another_step(const Evidence& evidence, const Compared& output);

}  // namespace checks
}  // namespace derail
