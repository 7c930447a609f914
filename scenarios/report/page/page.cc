#include "derail/scenarios/report/page/page.h"

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/report/page/parts.h"
#include "derail/scenarios/report/report_folder.h"
#include "derail/scenarios/report/state_text.h"

namespace derail {
namespace {

#include "page_style.inc"

// A browser gets slow beyond this. The scenarios that come after it show their findings alone.
constexpr size_t largest_page = size_t{24} << 20;
constexpr size_t log_bytes_per_page = size_t{8} << 20;
constexpr size_t log_bytes_per_run = size_t{1} << 20;
constexpr int most_open_scenarios = 5;
constexpr size_t most_listed = 10;

Markup badge(Verdict verdict) {
  return Markup(R"(<span class="badge {}">{}</span>)", name_of(verdict), uppercase(name_of(verdict)));
}

// The headline, cut short if it is long. The findings below have all of it.
std::string cause_of(const ScenarioReport& scenario) {
  const std::string headline = headline_of(scenario);
  return headline.substr(0, headline.find("; ", 80));
}

Markup details_of(const Finding& finding) {
  Markup rows;
  const auto row = [&](const std::string& label, const std::string& content) {
    if (!content.empty()) rows.add("<dt>{}</dt><dd>{}</dd>", label, content);
  };
  if (const auto& state = finding.state) {
    for (const StateRow& lost : lost_rows(*state))
      row("Lost",
          fmt::format("{}{}: {}", lost.name, lost.ranks.empty() ? "" : " on " + lost.ranks, lost.status));
    for (const auto& [label, remark] : state_remarks(*state))
      row(uppercase(label.substr(0, 1)) + label.substr(1), remark);
    if (!finding.origin) row("Fix", fix_for(*state));
  }
  if (const auto& origin = finding.origin) {
    row("When", origin->moment);
    row("Where", origin->source);
    row("Then", origin->symptom.empty() ? finding.message : origin->symptom);
    if (finding.severity == Severity::error) row("Fix", origin->fix);
  }
  if (const auto& shrinking = finding.shrinking) {
    for (const std::string& fault : shrinking->faults) row(rows.empty() ? "When" : "And", fault);
    row("Seen", fmt::format("in {}, and in {} of {}", counted(shrinking->runs, "run"), shrinking->reproduced,
                            counted(shrinking->replays, "replay")));
  }
  if (!finding.replay.empty() && finding.severity != Severity::warning)
    rows.add("<dt>Replay</dt><dd><code>derail run {}</code> in this page's folder</dd>",
             link_to(finding.replay, finding.replay));
  return rows.empty() ? rows : Markup("<dl>{}</dl>", rows);
}

Markup judgement_of(const ScenarioReport& scenario) {
  Markup items;
  for (const Finding& finding : scenario.judgement.findings) {
    const std::string headline = headline_of(finding);
    items.add(R"(<li class="finding {}"><span class="tag">{}</span><div><b>{}</b>{}{}</div></li>)",
              name_of(finding.severity), finding.expected ? "known" : name_of(finding.severity),
              name_of(finding.kind), headline.substr(name_of(finding.kind).size()), details_of(finding));
  }
  for (const std::string& fact : scenario.judgement.confirmed)
    items.add(R"(<li class="ok"><span class="tag">holds</span><div>{}</div></li>)", fact);
  return Markup(R"(<ul class="judgement">{}</ul>)", items);
}

}  // namespace

Page::Page(Path folder, const Report& report) : folder_(std::move(folder)), report_(report) {
  for (const ScenarioReport& scenario : report.scenarios) order_.push_back(&scenario);
  std::stable_sort(order_.begin(), order_.end(),
                   [](const auto* left, const auto* right) { return left->verdict > right->verdict; });
}

Markup Page::run_section(const ScenarioReport& scenario, const std::vector<SavedRun>& runs,
                         const SavedRun& run) {
  const SavedRun* baseline = find_run(runs, SavedRun::Kind::baseline);
  const Lanes lanes = lanes_of(run.history, scenario.settings.grace);
  const size_t budget = std::min(log_bytes_per_run, log_bytes_per_page / (order_.size() * runs.size()));
  Markup body;
  if (!run.damage.empty()) body.add(R"(<p class="notice">This is not the whole run: {}.</p>)", run.damage);
  body += page::timeline(lanes, ++runs_);
  body += page::event_list(lanes);
  for (const Finding& finding : scenario.judgement.findings) {
    const bool is_its_run =
        run.kind == SavedRun::Kind::trial || run.folder == Path(finding.replay).parent_path();
    if (finding.state && is_its_run) body += page::state_table(*finding.state);
  }
  body += page::curves(scenario, run.history,
                       baseline != nullptr && baseline != &run ? &baseline->history : nullptr);
  body += page::stacks(run.history, scenario.sources);
  body += page::logs(folder_, run, lanes, budget);
  const bool is_open =
      &run == runs.data() && (run.kind != SavedRun::Kind::baseline || scenario.verdict != Verdict::pass);
  return Markup(
      R"(<details class="run"{}><summary><h3>{}</h3> <span class="quiet">{}, {}</span></summary>{}</details>)",
      is_open ? " open" : "", run.title, counted(std::ssize(lanes.all) - 1, "task"),
      format_duration(lanes.length), body);
}

void Page::add(const ScenarioReport& scenario, const std::vector<SavedRun>& runs) {
  Markup body = judgement_of(scenario);
  Markup facts;
  for (const JobProfile::Fact& fact : scenario.profile.facts)
    facts.add(R"(<dt>{}</dt><dd>{} <span class="quiet">({})</span></dd>)", fact.topic, fact.text,
              fact.evidence);
  if (!facts.empty()) body.add("<h3>What derail learned of the job</h3><dl>{}</dl>", facts);
  if (scenario.exploration) body += page::crash_map(*scenario.exploration);
  if (scenario.campaign) body += page::campaign_table(*scenario.campaign);
  for (const SavedRun& run : runs) {
    if (sections_.text().size() + body.text().size() > largest_page) {
      body.add(R"(<p class="notice">The page is full. The histories and logs are in {}.</p>)",
               link_to(scenario.folder.native(), scenario.folder.native()));
      break;
    }
    body += run_section(scenario, runs, run);
  }
  if (order_.size() == 1) {
    sections_ = body;
    return;
  }
  const bool is_open = ++scenarios_ <= most_open_scenarios && scenario.verdict != Verdict::pass;
  sections_.add(
      R"(<details class="scenario" id="scenario-{}"{}><summary>{} <h2>{}</h2> <span class="quiet">{}</span></summary>{}</details>)"
      "\n",
      scenarios_, is_open ? " open" : "", badge(scenario.verdict), scenario.name, cause_of(scenario), body);
}

Markup Page::overview() const {
  if (order_.empty()) return Markup("<h1>{} No scenario was run</h1>", badge(report_.verdict));
  const ScenarioReport& first = *order_[0];
  if (order_.size() == 1)
    return Markup(R"(<h1>{} {}</h1><p class="cause">{}</p>)", badge(report_.verdict), first.name,
                  cause_of(first));
  Markup head("<h1>{} {} scenarios: {} passed, {} failed, {} inconclusive</h1>", badge(report_.verdict),
              order_.size(), report_.count_with(Verdict::pass), report_.count_with(Verdict::fail),
              report_.count_with(Verdict::inconclusive));
  if (first.verdict != Verdict::pass) head.add(R"(<p class="cause">{}: {}</p>)", first.name, cause_of(first));
  // Those that are open push the rest off the screen.
  for (size_t index = 1; first.verdict != Verdict::pass && index < std::min(order_.size(), most_listed);
       ++index) {
    head.add(R"(<p class="entry">{} <a href="#scenario-{}">{}</a> {}</p>)", badge(order_[index]->verdict),
             index + 1, order_[index]->name, cause_of(*order_[index]));
  }
  return head;
}

std::string Page::finish() const {
  Markup skipped;
  for (const auto& [name, reason] : report_.skipped) skipped.add("<li><b>{}</b>: {}</li>", name, reason);
  if (!skipped.empty()) skipped = Markup("<h3>Skipped</h3><ul>{}</ul>", skipped);
  return Markup(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="derail">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} {} - derail</title>
<style>{}</style>
</head>
<body>
<header class="{}">{}</header>
<main>
{}{}
</main>
<footer>Made by derail. Beside this page: {}, {} for CI, and {} for Perfetto.</footer>
</body>
</html>
)",
                uppercase(name_of(report_.verdict)),
                order_.size() == 1 ? order_[0]->name : counted(std::ssize(order_), "scenario"),
                Markup::trusted(style_source), name_of(report_.verdict), overview(), sections_, skipped,
                link_to(json_file, json_file), link_to(junit_file, junit_file),
                link_to(trace_file, trace_file))
      .text();
}

}  // namespace derail
