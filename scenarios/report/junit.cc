#include "derail/scenarios/report/junit.h"

#include "derail/core/markup.h"
#include "derail/scenarios/report/state_text.h"

namespace derail {
namespace {

Markup case_of(const ScenarioReport& scenario) {
  const std::vector<Finding>& findings = scenario.judgement.findings;
  Markup problems;
  Markup remarks;
  for (const Finding& finding : findings) {
    Markup& lines = finding.severity == Severity::warning ? remarks : problems;
    lines.add("{} {}: {}\n", name_of(finding.severity), name_of(finding.kind), finding.message);
    if (finding.state) {
      for (const StateRow& row : lost_rows(*finding.state))
        lines.add("  lost: {}{}{}: {}\n", row.name, row.ranks.empty() ? "" : " on ", row.ranks, row.status);
      for (const auto& [label, remark] : state_remarks(*finding.state))
        lines.add("  {}: {}\n", label, remark);
    }
    if (finding.origin && finding.severity == Severity::error) lines.add("  fix: {}\n", finding.origin->fix);
    if (!finding.replay.empty() && finding.severity != Severity::warning)
      lines.add("  replay: {}\n", finding.replay);
  }
  for (const std::string& fact : scenario.judgement.confirmed) remarks.add("ok: {}\n", fact);
  Markup xml(R"(    <testcase classname="derail" name="{}" time="{:.3f}">)"
             "\n",
             scenario.name, seconds_in(scenario.elapsed));
  if (scenario.verdict != Verdict::pass) {
    xml.add(R"(      <{0} type="{1}" message="{2}{3}">{4}</{0}>)"
            "\n",
            scenario.verdict == Verdict::fail ? "failure" : "error",
            name_of(findings.empty() ? FindingKind::not_checked : findings[0].kind),
            scenario.verdict == Verdict::fail ? "" : "inconclusive: ", headline_of(scenario), problems);
  }
  return xml.add("      <system-out>{}</system-out>\n    </testcase>\n", remarks);
}

}  // namespace

std::string format_junit(const Report& report) {
  // Without a test case that is not green, CI would show a pass.
  if (report.scenarios.empty() && report.verdict != Verdict::pass)
    return format_junit(
        {report.verdict, {{"derail", Verdict::inconclusive, "no scenario was run"}}, report.skipped});
  Markup cases;
  double seconds = 0;
  for (const ScenarioReport& scenario : report.scenarios) {
    cases += case_of(scenario);
    seconds += seconds_in(scenario.elapsed);
  }
  for (const auto& [name, reason] : report.skipped) {
    cases.add(R"(    <testcase classname="derail" name="{}" time="0"><skipped message="{}"/></testcase>)"
              "\n",
              name, reason);
  }
  const Markup totals(R"(name="derail" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                      report.scenarios.size() + report.skipped.size(), report.count_with(Verdict::fail),
                      report.count_with(Verdict::inconclusive), seconds);
  return Markup(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite {0} skipped="{1}">
{2}  </testsuite>
</testsuites>
)",
                totals, report.skipped.size(), cases)
      .text();
}

}  // namespace derail
