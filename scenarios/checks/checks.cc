#include "derail/scenarios/checks/checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/checks/machine.h"

namespace derail {
namespace {

// In this order, causes come before their consequences.
constexpr std::array checkers = {
    checks::failures,           checks::faults_fired,     checks::outcome,
    checks::expected_crashes,   checks::expected_hang,    checks::expected_exit_codes,
    checks::peers_exit_in_time, checks::resumed_in_place, checks::fallbacks,
    checks::recovered_in_time,  checks::ranks_agree,      checks::same_as_baseline,
    checks::expected_values,    checks::swallowed_errors, checks::expected_output,
    checks::expected_files,     checks::nothing_left,     checks::limitations};

void judge_trial(const Scenario& scenario, const Runs& runs, const History& trial, Judgement& judgement) {
  const Endings endings(trial, scenario.job.grace);
  const bool went_as_planned =
      trial.outcome() != Outcome::interrupted && checks::have_all_faults_landed(scenario, trial, endings);
  const checks::Evidence evidence{scenario, runs, trial, endings, went_as_planned};
  for (const auto checker : checkers) {
    try {
      checker(evidence, judgement);
    } catch (const std::exception& error) {
      judgement.doubt("not-checked", fmt::format("a check could not be made: {}", error.what()));
    }
  }
  excuse_a_full_disk(trial, judgement);
}

// For a job that is known to be broken.
void expect_findings(const std::vector<std::string>& kinds, Judgement& judgement) {
  for (Finding& finding : judgement.findings) {
    finding.expected = std::find(kinds.begin(), kinds.end(), finding.kind) != kinds.end();
    if (finding.expected) finding.severity = Severity::warning;
  }
  if (judgement.verdict() == Verdict::inconclusive) return;
  for (const std::string& kind : kinds) {
    if (std::none_of(judgement.findings.begin(), judgement.findings.end(),
                     [&](const Finding& finding) { return finding.kind == kind; })) {
      judgement.fail("expectation", fmt::format("a '{}' finding was expected, and there is none", kind));
    }
  }
}

}  // namespace

Judgement judge(const Scenario& scenario, const Runs& runs) {
  Judgement judgement;
  const auto failure = runs.baseline ? baseline_failure(scenario, *runs.baseline) : std::nullopt;
  if (runs.trial) {
    judge_trial(scenario, runs, *runs.trial, judgement);
  } else if (failure && runs.baseline->outcome() != Outcome::interrupted) {
    judgement.doubt("baseline-failed", "without any fault, " + *failure);
  } else {
    judgement.doubt("not-checked", "derail was interrupted before the run with faults began");
  }
  expect_findings(scenario.expect.findings, judgement);
  judgement.sort();
  return judgement;
}

std::optional<std::string> baseline_failure(const Scenario& scenario, const History& baseline) {
  const Scenario plain{.job = {.grace = scenario.job.grace}};
  const Endings endings(baseline, plain.job.grace);
  Judgement judgement;
  checks::failures({plain, {}, baseline, endings, true}, judgement);
  if (judgement.verdict() != Verdict::pass) return judgement.findings.front().message;
  if (baseline.outcome() != Outcome::completed)
    return fmt::format("the job's outcome is '{}'", name_of(baseline.outcome()));
  for (const auto limitation : baseline.all<Limitation>()) {
    if (limitation->spoils_verdict) return limitation->text;
  }
  return std::nullopt;
}

}  // namespace derail
