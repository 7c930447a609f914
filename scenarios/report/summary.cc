#include "derail/scenarios/report/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/report/campaign_text.h"
#include "derail/scenarios/report/exploration_text.h"

namespace derail {
namespace {

constexpr size_t most_endings = 8;

// A lone ending is already in the findings. With several, the reader needs to know which came first.
std::vector<std::string> endings_in_order(const ScenarioResult& result) {
  const ExitAttribution endings(result.history(), result.grace);
  std::vector<std::pair<Duration, std::string>> lines;
  for (const Ending& ending : endings.all()) {
    if (!ending.exit || !ending.has_failed()) continue;
    const TaskExited& exit = **ending.exit;
    const std::string how = ending.cause == Cause::stopped
                                ? "was stopped by derail"
                                : fmt::format("{}: {}", describe(exit.status), name_of(ending.cause));
    lines.emplace_back(exit.ending_since,
                       fmt::format("{} (attempt {}) {}", ending.who.task, ending.who.number, how));
  }
  std::sort(lines.begin(), lines.end());
  std::vector<std::string> texts;
  for (size_t index = 0; lines.size() > 1 && index < std::min(lines.size(), most_endings); ++index)
    texts.push_back(lines[index].second);
  if (lines.size() > most_endings) texts.push_back(fmt::format("and {} more", lines.size() - most_endings));
  return texts;
}

std::string pass_reason(const ScenarioResult& result) {
  const std::vector<Finding>& findings = result.judgement.findings;
  if (std::any_of(findings.begin(), findings.end(), [](const Finding& finding) { return finding.expected; }))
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

}  // namespace

std::string headline_of(const ScenarioResult& result) {
  int64_t judged = 0;
  int64_t points = 0;
  for (const auto& [fault, counts] :
       result.exploration ? result.exploration->tallies : Exploration().tallies) {
    judged += counts.tried + counts.identical;
    points += counts.points();
  }
  const std::string coverage = fmt::format("{} of {}", judged, counted(points, "crash point"));
  if (result.judgement.verdict() != Verdict::pass)
    return headline_of(result.judgement.findings.at(0)) +
           (points > 0 ? fmt::format(" [{} judged]", coverage) : "");
  if (const auto& campaign = result.campaign)
    return fmt::format("the job came back right from {} of {}", campaign->runs - campaign->unclear,
                       counted(campaign->runs, "random schedule"));
  return result.exploration ? "the job came back right from " + coverage : pass_reason(result);
}

std::string format_profile(const JobProfile& profile) {
  std::string text;
  for (const JobProfile::Fact& fact : profile.facts)
    text += printable(fmt::format("  {:<10}{} ({})", fact.topic, fact.text, fact.evidence)) + '\n';
  return text;
}

std::string labelled_line(std::string_view label, const std::string& content) {
  return fmt::format("  {:<8}{}\n", label, printable(content));
}

std::string finding_line(const Finding& finding) {
  return labelled_line(finding.expected                             ? "known"
                       : finding.severity == Severity::inconclusive ? "unsure"
                                                                    : name_of(finding.severity),
                       headline_of(finding));
}

std::string format_summary(const ScenarioResult& result) {
  const Judgement& judgement = result.judgement;
  const Verdict verdict = judgement.verdict();
  std::string text =
      printable(fmt::format("{} {}: {}", uppercase(name_of(verdict)), result.name, headline_of(result))) +
      '\n';
  for (const Finding& finding : judgement.findings) {
    if (verdict == Verdict::pass || &finding != judgement.findings.data()) text += finding_line(finding);
    if (finding.origin) text += format_origin(finding, *finding.origin);
    if (finding.shrinking) text += format_shrinking(finding, *finding.shrinking);
  }
  const char* gap = text.ends_with("\n\n") ? "" : "\n";
  if (result.exploration)
    return result.exploration->tallies.empty()
               ? text
               : text + gap + format_exploration(*result.exploration, result.elapsed);
  if (result.campaign)
    return text + (result.campaign->runs > 0 ? gap : "") + format_campaign(*result.campaign, result.elapsed);
  if (verdict != Verdict::pass) {
    for (const std::string& ending : endings_in_order(result)) text += labelled_line("exit", ending);
  }
  for (const std::string& fact : judgement.confirmed) text += labelled_line("ok", fact);
  if (verdict == Verdict::fail && !result.replay.empty()) text += labelled_line("replay", result.replay);
  return text;
}

}  // namespace derail
