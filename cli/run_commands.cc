#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "derail/cli/commands.h"
#include "derail/cli/live_log.h"
#include "derail/cli/reporting.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/core/glob.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail::cli {
namespace {

// Reports every bad file, not just the first. Nothing if there was one.
std::optional<std::vector<Scenario>> read_scenario_files(const std::vector<std::string>& paths,
                                                         const std::function<void(const Path&)>& on_valid) {
  std::vector<Scenario> scenarios;
  bool all_valid = true;
  for (const std::string& path : paths) {
    for (const Path& file : find_scenario_files(path)) {
      try {
        for (Scenario& scenario : read_scenarios(file)) scenarios.push_back(std::move(scenario));
        on_valid(file);
      } catch (const InputError& error) {
        print_error(error.what());
        all_valid = false;
      }
    }
  }
  return all_valid ? std::optional(std::move(scenarios)) : std::nullopt;
}

Observer announce_and_observe(const Scenario& scenario, Stage stage, bool quiet) {
  const auto heading = [&](std::string_view what) { print_heading(scenario.name, what); };
  if (stage != Stage::trial) {
    heading(stage == Stage::baseline ? "baseline run, without faults"
                                     : "second baseline run, to see whether the job repeats at all");
    return {};
  }
  if (!scenario.job.source.empty())
    heading(fmt::format("run with {}", counted(std::ssize(scenario.job.faults), "fault")));
  Observer observer{[live_log = LiveLog()](const Event& event) mutable { live_log.print_event(event); }};
  if (!quiet) observer.on_output = print;
  return observer;
}

// Scenarios are assigned to shards round-robin, so every shard has to be given the same files in the same
// order.
std::vector<Scenario> select_scenarios(std::vector<Scenario> scenarios, const Selection& selection) {
  const auto matches = [](const std::string& glob, const Scenario& scenario) {
    return glob_matches(glob, scenario.name);
  };
  for (const std::string& glob : selection.only) {
    if (std::none_of(scenarios.begin(), scenarios.end(),
                     [&](const Scenario& one) { return matches(glob, one); }))
      throw InputError(
          fmt::format("no scenario has such a name as '{}'; `derail validate --list` shows them", glob));
  }
  std::erase_if(scenarios, [&](const Scenario& scenario) {
    return !selection.only.empty() &&
           std::none_of(selection.only.begin(), selection.only.end(),
                        [&](const std::string& glob) { return matches(glob, scenario); });
  });
  int turn = 0;
  std::erase_if(scenarios, [&](const Scenario& scenario) {
    return selection.shard.count > 0 && (scenario.skipped_because.empty() ? turn++ % selection.shard.count
                                                                          : 0) != selection.shard.number - 1;
  });
  return scenarios;
}

ExitCode run_scenarios(std::vector<Scenario> scenarios, const Selection& selection, const NodeOptions& nodes,
                       const OutputOptions& options) {
  std::string work = "run " + join(selection.only);
  for (const Scenario& scenario : scenarios) work += selection.shard.count > 0 ? shard_work_of(scenario) : "";
  scenarios = select_scenarios(std::move(scenarios), selection);
  for (Scenario& scenario : scenarios) place_on_nodes(scenario.job, nodes);
  std::optional<ReportWriter> report;
  if (!options.out.empty()) report.emplace(options.out, scenarios, selection.shard, work);
  const auto finish = [&](Verdict verdict) {
    return report ? finish_report(*report, options.out, verdict) : exit_code_of(verdict);
  };
  const size_t skipped = std::erase_if(scenarios, [&](const Scenario& scenario) {
    if (scenario.skipped_because.empty()) return false;
    print(printable(fmt::format("SKIP {}: {}", scenario.name, scenario.skipped_because)) + '\n');
    return true;
  });
  if (scenarios.empty()) {
    print(selection.shard.count > 0
              ? "There is no scenario in this shard.\n"
              : painted("INCONCLUSIVE because every scenario is skipped\n", Verdict::inconclusive));
    return finish(selection.shard.count > 0 ? Verdict::pass : Verdict::inconclusive);
  }
  catch_interruptions();
  std::multimap<Verdict, std::string, std::greater<>> headlines;
  for (const Scenario& scenario : scenarios) {
    const ScenarioResult result = run_scenario(
        scenario,
        {!options.no_trace, options.out, report ? report->begin(scenario) : "",
         [&](Stage stage, const Path&) { return announce_and_observe(scenario, stage, options.quiet); },
         std::nullopt, -1, [&] { print_heading(scenario.name, "replaying the failure"); }, true});
    if (report) report->end(scenario, result);
    if (!result.runs.trial && result.runs.baseline) print_baseline_events(*result.runs.baseline);
    const Verdict verdict = result.judgement.verdict();
    const std::string summary = painted(format_summary(result), verdict);
    print(fmt::format("\n{}{}", summary, scenarios.size() > 1 ? "\n" : ""));
    headlines.emplace(verdict, summary.substr(0, summary.find('\n') + 1));
  }
  const Verdict verdict = headlines.begin()->first;
  if (scenarios.size() > 1) {
    print(painted(fmt::format("{} of {} scenarios: {} passed, {} failed, {} inconclusive{}\n",
                              uppercase(name_of(verdict)), scenarios.size(), headlines.count(Verdict::pass),
                              headlines.count(Verdict::fail), headlines.count(Verdict::inconclusive),
                              skipped > 0 ? fmt::format("; {} more skipped", skipped) : ""),
                  verdict));
    for (const auto& [each, headline] : headlines) print(each != Verdict::pass ? "  " + headline : "");
  }
  if (!report && verdict != Verdict::pass)
    print("With --out DIR there is also a page with the timeline, stacks and logs.\n");
  return finish(verdict);
}

}  // namespace

ExitCode run(const std::vector<std::string>& paths, const Selection& selection, const NodeOptions& nodes,
             const OutputOptions& options) {
  const auto scenarios = read_scenario_files(paths, [](const Path&) {});
  return scenarios ? run_scenarios(*scenarios, selection, nodes, options) : bad_input;
}

ExitCode validate(const std::vector<std::string>& paths, bool lists_names) {
  const auto scenarios = read_scenario_files(
      paths, [&](const Path& file) { print(lists_names ? "" : printable(file.native()) + ": valid\n"); });
  if (!scenarios) return bad_input;
  for (const Scenario& scenario : *scenarios) print(lists_names ? printable(scenario.name) + '\n' : "");
  return passed;
}

ExitCode launch(const Job& job, const NodeOptions& nodes, const OutputOptions& options) {
  const Role& role = job.roles.at(0);
  check_program(role.command, job, role);
  check_workspace(job);
  if (job.progress) const Pattern valid(*job.progress);
  return run_scenarios({{Path(role.command.at(0)).filename(), job}}, {}, nodes, options);
}

}  // namespace derail::cli
