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
  const Endings endings(result.history(), result.grace);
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

std::string format_summary(const ScenarioResult& result) {
  if (result.exploration) return format_exploration(result, *result.exploration);
  if (result.campaign) return format_campaign(result, *result.campaign);
  const Judgement& judgement = result.judgement;
  const Verdict verdict = judgement.verdict();
  std::string text;
  const auto line = [&](std::string_view label, const std::string& content) {
    text += fmt::format("  {:<8}{}\n", label, printable(content));
  };
  const auto described = [](const Finding& finding) {
    return fmt::format("{}: {}", finding.kind, finding.message);
  };

  text = printable(fmt::format(
             "{} {}: {}", uppercase(name_of(verdict)), result.name,
             verdict == Verdict::pass ? pass_reason(result) : described(judgement.findings.front()))) +
         '\n';
  for (size_t index = verdict == Verdict::pass ? 0 : 1; index < judgement.findings.size(); ++index) {
    const Finding& finding = judgement.findings[index];
    line(finding.expected                             ? "known"
         : finding.severity == Severity::inconclusive ? "unsure"
                                                      : name_of(finding.severity),
         described(finding));
  }
  if (verdict != Verdict::pass) {
    for (const std::string& ending : endings_in_order(result)) line("exit", ending);
  }
  for (const std::string& fact : judgement.confirmed) line("ok", fact);
  if (verdict == Verdict::fail && !result.replay.empty()) line("replay", result.replay);
  return text;
}

}  // namespace derail
