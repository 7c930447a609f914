// Stored histories, and all that is done with one: the checks, the summary and the views.
#include "derail/core/error.h"
#include "derail/core/history_format.h"
#include "derail/core/json.h"
#include "derail/diagnosis/stack_text.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/report/page/page.h"
#include "derail/scenarios/report/report_folder.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/report/trace.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "harness.h"

namespace derail::fuzz {
namespace {

const Path samples = SOURCE_FOLDER "/tests/samples";

// One that expects nothing, the one that the sample history came from, and one with every expectation.
std::vector<Scenario> make_scenarios() {
  Scenario demanding = read_scenario(samples / "scenario-1.yaml");
  demanding.job.faults.resize(1);
  demanding.expect.ranks_agree.all_values = true;
  demanding.expect.values = {{.name = "loss", .below = 1}};
  demanding.expect.resumed_at_least = 4;
  return {{"plain"}, {"segfault", demanding.job, {.same_as_baseline = true}}, demanding};
}

void show(const Scenario& scenario, const ScenarioResult& result) {
  static const Path folder = write_input("report/report.json", "").parent_path();
  require(is_safe_to_print(format_summary(result)), "a summary is safe to print");
  const Report report =
      decode_report(encode_report({Verdict::fail, {report_of(scenario, result, folder, "a")}}), json_file);
  const std::vector<SavedRun> runs = {{.kind = SavedRun::Kind::trial, .history = *result.runs.trial},
                                      {.kind = SavedRun::Kind::baseline, .history = *result.runs.baseline}};
  Page page(folder, report);
  page.add(report.scenarios.at(0), runs);
  require(page.finish().find("<script") == std::string::npos, "a page has no script");
  Trace trace;
  trace.add(report.scenarios[0], runs[0]);
  require(Json::accept(trace.finish()), "a trace is JSON");
}

}  // namespace

void try_input(std::string_view input) {
  static const std::vector<Scenario> scenarios = make_scenarios();
  static const History sample = read_history(samples / "history-1.jsonl");
  History history;
  try {
    history = read_history(write_input("history.jsonl", input));
  } catch (const InputError&) {
    return;
  }
  for (const auto crash : history.all<Crashed>())
    require(is_safe_to_print(format_crash(*crash)), "a crash is safe to print");
  for (const auto stall : history.all<Stalled>())
    require(is_safe_to_print(format_stall(*stall)), "a hang is safe to print");

  // Both go by the size, so that an input costs one judgement and always the same.
  const Scenario& scenario = scenarios[input.size() % 3];
  const bool is_own_baseline = input.size() % 4 != 0;
  ScenarioResult result{scenario.name, {is_own_baseline ? history : sample, history, history}};
  result.judgement = judge(scenario, result.runs);
  require(result.judgement.verdict() != Verdict::pass || history.outcome() == Outcome::completed,
          "only a job that has completed passes");
  show(scenario, result);
}

}  // namespace derail::fuzz
