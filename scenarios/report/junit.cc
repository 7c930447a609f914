#include "derail/scenarios/report/junit.h"

#include <map>

#include "derail/scenarios/report/markup.h"

namespace derail {
namespace {

Markup case_of(const SavedScenario& scenario) {
  const std::vector<Finding>& findings = scenario.judgement.findings;
  Markup problems;
  Markup remarks;
  for (const Finding& finding : findings) {
    Markup& lines = finding.severity == Severity::warning ? remarks : problems;
    lines.add("{} {}: {}\n", name_of(finding.severity), name_of(finding.kind), finding.message);
    if (finding.origin && finding.severity == Severity::error) lines.add("  fix: {}\n", finding.origin->fix);
    if (!finding.replay.empty() && finding.severity != Severity::warning)
      lines.add("  replay: {}\n", finding.replay);
  }
  for (const std::string& fact : scenario.judgement.confirmed) remarks.add("ok: {}\n", fact);
  Markup xml(R"(    <testcase classname="derail" name="{}" time="{:.3f}">)"
             "\n",
             scenario.name, scenario.seconds);
  if (scenario.verdict != Verdict::pass) {
    xml.add(R"(      <{0} type="{1}" message="{2}{3}">{4}</{0}>)"
            "\n",
            scenario.verdict == Verdict::fail ? "failure" : "error",
            name_of(findings.empty() ? FindingKind::not_checked : findings[0].kind),
            scenario.verdict == Verdict::fail ? "" : "inconclusive: ", scenario.headline, problems);
  }
  return xml.add("      <system-out>{}</system-out>\n    </testcase>\n", remarks);
}

}  // namespace

std::string format_junit(const SavedReport& report) {
  std::vector<SavedScenario> stand_in;
  if (report.scenarios.empty() && report.verdict != Verdict::pass)
    stand_in.push_back({"derail", Verdict::inconclusive, "no scenario was run"});
  Markup cases;
  std::map<Verdict, size_t> counts;
  double seconds = 0;
  const std::vector<SavedScenario>& scenarios = stand_in.empty() ? report.scenarios : stand_in;
  for (const SavedScenario& scenario : scenarios) {
    cases += case_of(scenario);
    ++counts[scenario.verdict];
    seconds += scenario.seconds;
  }
  for (const auto& [name, reason] : report.skipped) {
    cases.add(R"(    <testcase classname="derail" name="{}" time="0"><skipped message="{}"/></testcase>)"
              "\n",
              name, reason);
  }
  const Markup totals(R"(name="derail" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                      scenarios.size() + report.skipped.size(), counts[Verdict::fail],
                      counts[Verdict::inconclusive], seconds);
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
