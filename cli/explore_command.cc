#include <fmt/core.h>

#include "derail/cli/commands.h"
#include "derail/cli/search.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/scenario_file.h"

namespace derail::cli {
namespace {

constexpr int64_t bar_width = 30;

Scenario scenario_of(const ExploreRequest& request) {
  const Job& flags = request.scenario.job;
  const Command& words = flags.roles.at(0).command;
  Scenario scenario = request.scenario;
  if (request.names_a_file) {
    scenario = read_scenario(words[0]);
    request.apply_flags(scenario);
  } else {
    scenario.name = name_after(words);
    scenario.job.source = std::filesystem::current_path();
    check_program(words, scenario.job, flags.roles[0]);
  }
  if (scenario.job.progress) const Pattern valid(*scenario.job.progress);
  check_workspace(scenario.job);
  return scenario;
}

}  // namespace

ExitCode explore(const ExploreRequest& request, const OutputOptions& output) {
  const Scenario scenario = scenario_of(request);
  ExploreOptions options = request.options;
  if (scenario.job.deployment && !request.has_chosen_faults) options.families.insert(FaultFamily::preempt);
  std::string work = "explore";
  for (const FaultFamily family : options.families) work += " " + name_of(family);
  Search search(scenario, output, options.shard, work + " " + shard_work_of(scenario));
  options.report_folder = search.report_folder();
  options.folder = search.folder();
  options.remembers = !output.out.empty();
  options.on_stage = std::bind_front(&Search::print_stage, &search);
  options.on_learned = std::bind_front(&Search::print_profile, &search);
  options.on_progress = [&](int64_t done, int64_t all, int64_t failures) {
    search.show_progress(fmt::format("[{:<{}}] {} of {}, {} failed", std::string(bar_width * done / all, '#'),
                                     bar_width, done, all, failures));
  };
  return search.finish(derail::explore(scenario, options));
}

}  // namespace derail::cli
