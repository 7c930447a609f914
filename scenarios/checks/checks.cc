#include "derail/scenarios/checks/checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/ranges.h"

namespace derail {

namespace {

#define DERAIL_LIST_CHECK(name) checks::name,
constexpr std::array all_checks = {DERAIL_CHECKS(DERAIL_LIST_CHECK)};

void judge_trial(const Scenario& scenario, const Runs& runs, const RunAnalysis& analysis,
                 Judgement& judgement) {
  const History& trial = analysis.history;
  const ExitAttribution& exits = analysis.exits;
  const bool went_as_planned =
      trial.outcome() != Outcome::interrupted && checks::have_all_faults_landed(scenario, trial, exits);
  const checks::Evidence evidence{scenario, runs, analysis, trial, exits, went_as_planned};
  for (const auto check : all_checks) {
    try {
      check(evidence, judgement);
    } catch (const std::exception& error) {
      judgement.doubt(FindingKind::not_checked, fmt::format("a check could not be made: {}", error.what()));
    }
  }
}

// For a job that is known to be broken.
void expect_findings(const std::vector<std::string>& kinds, Judgement& judgement) {
  for (Finding& finding : judgement.findings) {
    finding.expected = contains(kinds, name_of(finding.kind));
    if (finding.expected) finding.severity = Severity::warning;
  }
  if (judgement.verdict() == Verdict::inconclusive) return;
  for (const std::string& kind : kinds) {
    if (std::ranges::none_of(judgement.findings,
                             [&](const Finding& finding) { return name_of(finding.kind) == kind; })) {
      judgement.fail(FindingKind::expectation,
                     fmt::format("a '{}' finding was expected, and there is none", kind));
    }
  }
}

}  // namespace

Judgement judge(const Scenario& scenario, const Runs& runs, const RunAnalysis& analysis) {
  Judgement judgement;
  judge_trial(scenario, runs, analysis, judgement);
  expect_findings(scenario.expect.findings, judgement);
  judgement.sort();
  return judgement;
}

Judgement judge(const Scenario& scenario, const Runs& runs) {
  if (runs.trial) return judge(scenario, runs, RunAnalysis(*runs.trial, runs, scenario.job.grace));
  Judgement judgement;
  const auto failure = runs.baseline ? baseline_failure(scenario, *runs.baseline) : std::nullopt;
  if (failure && runs.baseline->outcome() != Outcome::interrupted) {
    judgement.doubt(FindingKind::baseline_failed, "without any fault, " + *failure);
  } else {
    judgement.doubt(FindingKind::not_checked, "derail was interrupted before the run with faults began");
  }
  expect_findings(scenario.expect.findings, judgement);
  judgement.sort();
  return judgement;
}

std::optional<std::string> baseline_failure(const Scenario& scenario, const History& baseline) {
  const Scenario plain{.job = {.grace = scenario.job.grace}};
  const Runs runs{.layout = std::make_shared<const SaveLayout>()};
  const RunAnalysis analysis(baseline, runs, plain.job.grace);
  Judgement judgement;
  checks::failures({plain, runs, analysis, baseline, analysis.exits, true}, judgement);
  if (judgement.verdict() != Verdict::pass) {
    for (const auto limitation : baseline.all<Limitation>()) {
      if (limitation->cause == Limitation::Cause::protected_file)
        return fmt::format("{}. Then {}", limitation->text, judgement.findings.front().message);
    }
    return judgement.findings.front().message;
  }
  if (baseline.outcome() != Outcome::completed)
    return fmt::format("the job's outcome is '{}'", name_of(baseline.outcome()));
  for (const auto limitation : baseline.all<Limitation>()) {
    if (limitation->spoils_verdict) return limitation->text;
  }
  return std::nullopt;
}

}  // namespace derail
