#include "derail/scenarios/report/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/report/campaign_text.h"
#include "derail/scenarios/report/exploration_text.h"
#include "derail/scenarios/report/state_text.h"

namespace derail {
namespace {

constexpr size_t most_exits = 8;

// "  ok      the job completed".
std::string labelled_line(std::string_view label, const std::string& content) {
  return fmt::format("  {:<8}{}\n", label, printable(content));
}

const char* label_of(Severity severity) {
  return severity == Severity::inconclusive ? "unsure" : name_of(severity);
}

std::string verdict_line(const ScenarioReport& scenario, const std::string& cause) {
  return printable(fmt::format("{} {}{}{}", uppercase(name_of(scenario.verdict)), scenario.name,
                               cause.empty() ? "" : ": ", cause)) +
         '\n';
}

std::string format_state(const StateDiagnosis& state) {
  std::vector<StateRow> rows = lost_rows(state);
  size_t name_width = 0;
  size_t status_width = 0;
  for (StateRow& row : rows) {
    if (!row.ranks.empty()) row.name += " on " + row.ranks;
    name_width = std::max(name_width, row.name.size());
    status_width = std::max(status_width, row.status.size());
  }
  std::string text;
  for (const StateRow& row : rows) {
    const std::string line =
        fmt::format("{:<{}}   {:<{}}   {}", row.name, name_width, row.status, status_width, row.source);
    text += labelled_line("lost", std::string(trim(line)));
  }
  for (const auto& [label, remark] : state_remarks(state)) text += labelled_line(label, remark);
  return text;
}

std::string format_origin(const Finding& finding, const Finding::Origin& origin) {
  return labelled_line("when", origin.moment) +
         (origin.source.empty() ? "" : labelled_line("where", origin.source)) +
         labelled_line("then", origin.symptom) +
         (finding.severity == Severity::error && !origin.fix.empty() ? labelled_line("fix", origin.fix)
                                                                     : "") +
         labelled_line("replay", finding.replay) + '\n';
}

std::string format_shrinking(const Finding& finding, const Finding::Shrinking& shrinking) {
  std::string text = shrinking.faults.empty() ? labelled_line("when", "without any fault") : "";
  for (const std::string& fault : shrinking.faults)
    text += labelled_line(text.empty() ? "when" : "and", fault);
  text += labelled_line("seen", fmt::format("in {}. Run {} was shrunk from {} to {}, and fails in {} of {}",
                                            counted(shrinking.runs, "run"), shrinking.run,
                                            counted(shrinking.drawn, "fault"), shrinking.faults.size(),
                                            shrinking.reproduced, counted(shrinking.replays, "replay")));
  return text + labelled_line("replay", finding.replay) + '\n';
}

// A lone exit is already in the findings. With several, the reader needs to know which came first.
std::string format_failed_exits(const ScenarioReport& scenario) {
  std::vector<std::pair<Duration, std::string>> lines;
  for (const ScenarioReport::Exit& exit : scenario.exits) {
    const TaskExited& event = exit.event;
    if (event.status.succeeded()) continue;
    const std::string how = exit.cause == Cause::stopped
                                ? "was stopped by derail"
                                : fmt::format("{}: {}", describe(event.status), name_of(exit.cause));
    lines.emplace_back(event.ending_since,
                       fmt::format("{} (attempt {}) {}", event.who.task, event.who.number, how));
  }
  std::sort(lines.begin(), lines.end());
  std::string text;
  for (size_t index = 0; lines.size() > 1 && index < std::min(lines.size(), most_exits); ++index)
    text += labelled_line("exit", lines[index].second);
  if (lines.size() > most_exits)
    text += labelled_line("exit", fmt::format("and {} more", lines.size() - most_exits));
  return text;
}

}  // namespace

std::string format_profile(const JobProfile& profile) {
  std::string text;
  for (const JobProfile::Fact& fact : profile.facts)
    text += printable(fmt::format("  {:<10}{} ({})", fact.topic, fact.text, fact.evidence)) + '\n';
  return text;
}

std::string format_summary(const ScenarioResult& result) {
  const ScenarioReport scenario = report_of(result);
  const std::vector<Finding>& findings = scenario.judgement.findings;
  std::string text = verdict_line(scenario, scenario.headline);
  for (const Finding& finding : findings) {
    if (scenario.verdict == Verdict::pass || &finding != findings.data())
      text += labelled_line(finding.expected ? "known" : label_of(finding.severity), headline_of(finding));
    if (finding.state) text += format_state(*finding.state);
    if (const std::string fix = finding.state && !finding.origin ? fix_for(*finding.state) : ""; !fix.empty())
      text += labelled_line("fix", fix);
    if (finding.origin) text += format_origin(finding, *finding.origin);
    if (finding.shrinking) text += format_shrinking(finding, *finding.shrinking);
  }
  for (const std::string& fact :
       scenario.exploration ? scenario.judgement.confirmed : std::vector<std::string>())
    text += labelled_line("note", fact);
  const char* gap = text.ends_with("\n\n") ? "" : "\n";
  if (const auto& exploration = scenario.exploration)
    return exploration->tallies.empty() ? text
                                        : text + gap + format_exploration(*exploration, scenario.elapsed);
  if (const auto& campaign = scenario.campaign)
    return text + (campaign->runs > 0 ? gap : "") + format_campaign(*campaign, scenario.elapsed);
  if (scenario.verdict != Verdict::pass) text += format_failed_exits(scenario);
  for (const std::string& fact : scenario.judgement.confirmed) text += labelled_line("ok", fact);
  if (scenario.verdict == Verdict::fail && !findings[0].replay.empty())
    text += labelled_line("replay", findings[0].replay);
  return text;
}

std::string format_summary(const Report& report, const Path& folder, int shards_found, int shard_count) {
  std::string text =
      fmt::format("{} of {}{}: {} passed, {} failed, {} inconclusive\n\n", uppercase(name_of(report.verdict)),
                  counted(std::ssize(report.scenarios), "result"),
                  shard_count > 0 ? fmt::format(" from {} of {} shards", shards_found, shard_count) : "",
                  report.count_with(Verdict::pass), report.count_with(Verdict::fail),
                  report.count_with(Verdict::inconclusive));
  for (const ScenarioReport& scenario : report.scenarios) {
    std::string cause = scenario.verdict == Verdict::pass ? scenario.headline : "";
    if (scenario.exploration || scenario.campaign || (scenario.verdict == Verdict::pass && cause.empty()))
      cause = counted(scenario.trials, "trial");
    text += verdict_line(scenario, cause);
    for (const Finding& finding : scenario.judgement.findings) {
      text += labelled_line(label_of(finding.severity), name_of(finding.kind) + ": " + finding.message);
      if (finding.state) text += format_state(*finding.state);
      if (!finding.replay.empty() && finding.severity != Severity::warning)
        text += labelled_line("replay", normalized(folder / finding.replay));
    }
  }
  return text;
}

}  // namespace derail
