#include "derail/scenarios/report/markdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/report/state_text.h"

namespace derail {
namespace {

// Nothing is markup in there, and only as many backticks as opened it can close it.
std::string code_span(const std::string& text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  std::string fence = "`";
  while (line.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 || line.empty() ? " " : "", line);
}

std::string markdown_of(const Finding& finding) {
  std::string text = fmt::format("- **{}** ({}): {}\n", name_of(finding.kind), name_of(finding.severity),
                                 code_span(finding.origin ? finding.origin->diagnosis : finding.message));
  const auto add = [&](const std::string& label, const std::string& content) {
    if (!content.empty()) text += fmt::format("  - {}: {}\n", label, code_span(content));
  };
  if (finding.state) {
    for (const StateRow& row : lost_rows(*finding.state))
      add("lost",
          fmt::format("{}{}{}: {}", row.name, row.ranks.empty() ? "" : " on ", row.ranks, row.status));
    for (const auto& [label, remark] : state_remarks(*finding.state)) add(label, remark);
  }
  if (const auto& origin = finding.origin) {
    add("when", origin->moment);
    add("where", origin->source);
    add("then", origin->symptom);
    if (finding.severity == Severity::error) add("fix", origin->fix);
  }
  if (finding.severity != Severity::warning) add("replay", finding.replay);
  return text;
}

std::string coverage_table(const Exploration& exploration) {
  if (exploration.tallies.empty()) return "";
  std::string text =
      "| Fault | Crash points | Judged | Unsafe | Too late | Untried |\n|---|--:|--:|--:|--:|--:|\n";
  for (const auto& [fault, tally] : exploration.tallies) {
    std::string name = code_span(fault);
    std::erase(name, '|');
    text += fmt::format("| {} | {} | {} | {} | {} | {} |\n", name, tally.points(),
                        tally.tried + tally.identical, tally.unsafe, tally.late, tally.untried);
  }
  const std::vector<std::string> left_out = faults_left_out(exploration);
  return text + '\n' + (left_out.empty() ? "" : "These faults were not tried: " + join(left_out) + ".\n\n");
}

}  // namespace

std::string format_markdown(const Report& report, int shards_found, int shard_count) {
  std::string text =
      fmt::format("## derail: {}\n\n{} passed, {} failed, {} inconclusive{}.\n\n",
                  uppercase(name_of(report.verdict)), report.count_with(Verdict::pass),
                  report.count_with(Verdict::fail), report.count_with(Verdict::inconclusive),
                  shard_count > 0 ? fmt::format(", from {} of {} shards", shards_found, shard_count) : "");
  for (const ScenarioReport& scenario : report.scenarios) {
    text += fmt::format("### {} {}\n\n", uppercase(name_of(scenario.verdict)), code_span(scenario.name));
    text += code_span(headline_of(scenario)) + "\n\n";
    for (const Finding& finding : scenario.judgement.findings) text += markdown_of(finding);
    for (const std::string& fact : scenario.judgement.confirmed)
      text += "- checked: " + code_span(fact) + '\n';
    text += '\n';
    if (scenario.exploration) text += coverage_table(*scenario.exploration);
  }
  for (const auto& [name, reason] : report.skipped)
    text += fmt::format("### SKIPPED {}\n\n{}\n\n", code_span(name), code_span(reason));
  return text;
}

}  // namespace derail
