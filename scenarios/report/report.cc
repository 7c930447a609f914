#include "derail/scenarios/report/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"

namespace derail {
namespace {

std::string pass_reason(const ScenarioResult& result) {
  const std::vector<Finding>& findings = result.judgement.findings;
  if (std::ranges::any_of(findings, [](const Finding& finding) { return finding.expected; }))
    return "the job is broken in the expected way";
  const History& history = result.history();
  if (history.outcome() != Outcome::completed)
    return fmt::format("the outcome is '{}', as expected", name_of(history.outcome()));
  std::set<int> fired;
  for (const auto fault : history.all<FaultFired>()) fired.insert(fault->fault);
  const auto faults = std::ssize(fired);
  const std::string ending =
      faults == 0 ? "the job completed" : fmt::format("the job came through {}", counted(faults, "fault"));
  return result.runs.baseline ? ending + " and matches an uninterrupted run" : ending;
}

std::string make_headline(const ScenarioResult& result) {
  int64_t judged = 0;
  int64_t points = 0;
  if (result.exploration) {
    for (const auto& [fault, tally] : result.exploration->tallies) {
      judged += tally.tried + tally.identical;
      points += tally.points();
    }
  }
  const std::string coverage = fmt::format("{} of {}", judged, counted(points, "crash point"));
  if (result.judgement.verdict() != Verdict::pass)
    return headline_of(result.judgement.findings.at(0)) +
           (points > 0 ? fmt::format(" [{} judged]", coverage) : "");
  if (const auto& campaign = result.campaign)
    return fmt::format("the job came back right from {} of {}", campaign->runs - campaign->inconclusive,
                       counted(campaign->runs, "random schedule"));
  return result.exploration ? "the job came back right from " + coverage : pass_reason(result);
}

std::vector<ScenarioReport::Exit> exits_in(const History& history, Duration grace) {
  std::map<Attempt, std::string> nodes;
  for (const auto start : history.all<TaskStarted>()) nodes[start->who] = start->node;
  std::vector<ScenarioReport::Exit> exits;
  const ExitAttribution attribution(history, grace);
  for (const auto& ending : attribution.all()) {
    if (!ending.exit) continue;
    exits.push_back({.event = **ending.exit, .cause = ending.cause, .node = nodes[ending.who]});
    for (const auto& rank : ending.rank_exits) exits.back().ranks.push_back(*rank);
    for (const auto& crash : ending.crashes) exits.back().crashes.push_back({*crash.event, crash.cause});
  }
  return exits;
}

std::vector<ScenarioReport::Hang> hangs_in(const ScenarioResult& result) {
  const bool has_use_for_any_stacks = result.expects_a_hang || !result.judgement.findings.empty();
  std::vector<ScenarioReport::Hang> hangs;
  for (const auto stall : result.history().all<Stalled>()) {
    if (stall->after_signal != 0 && !has_use_for_any_stacks) continue;
    const Diagnosis diagnosis = diagnose(*stall);
    for (const StalledTask& task : stall->tasks)
      hangs.push_back({task, diagnosis.culprits.contains(task.who.task), diagnosis.summary});
  }
  return hangs;
}

}  // namespace

int64_t Report::count_with(Verdict wanted) const {
  return std::ranges::count_if(scenarios,
                               [&](const ScenarioReport& scenario) { return scenario.verdict == wanted; });
}

ScenarioReport report_of(const ScenarioResult& result) {
  ScenarioReport scenario{.name = result.name,
                          .verdict = result.judgement.verdict(),
                          .headline = make_headline(result),
                          .outcome = result.history().outcome(),
                          .trials = result.exploration  ? result.exploration->trials
                                    : result.campaign   ? result.campaign->runs
                                    : result.runs.trial ? 1
                                                        : 0,
                          .elapsed = result.elapsed,
                          .judgement = result.judgement,
                          .exits = exits_in(result.history(), result.grace),
                          .hangs = hangs_in(result),
                          .profile = result.profile,
                          .exploration = result.exploration,
                          .campaign = result.campaign,
                          .settings = {.grace = result.grace}};
  for (Finding& finding : scenario.judgement.findings) {
    if (finding.replay.empty()) finding.replay = result.replay;
  }
  return scenario;
}

std::string headline_of(const ScenarioReport& scenario) {
  if (!scenario.headline.empty()) return scenario.headline;
  const std::vector<Finding>& findings = scenario.judgement.findings;
  if (scenario.verdict == Verdict::pass) return counted(scenario.trials, "trial") + " passed";
  return findings.empty() ? counted(scenario.trials, "trial") : headline_of(findings[0]);
}

const char* name_of(Safety safety) {
  return safety == Safety::safe ? "safe" : safety == Safety::unsafe ? "unsafe" : "untried";
}

std::set<std::string> unsafe_faults_in(const Exploration::Run& run) {
  std::set<std::string> faults;
  for (const Exploration::Save& save : run.saves) {
    for (const Exploration::Call& call : save.calls) {
      for (const auto& [fault, safety] : call.safety) {
        if (safety == Safety::unsafe) faults.insert(fault);
      }
    }
  }
  return faults;
}

double mean_of(const Campaign::Statistic& figure) {
  return figure.count > 0 ? figure.sum / static_cast<double>(figure.count) : 0;
}

}  // namespace derail
