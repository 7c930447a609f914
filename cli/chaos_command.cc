#include <fmt/core.h>

#include "derail/cli/commands.h"
#include "derail/cli/search.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/scenarios/spec/scenario_file.h"

namespace derail::cli {

ExitCode chaos(const Path& file, ChaosOptions options, const OutputOptions& output) {
  const Scenario scenario = read_scenario(file);
  Search search(scenario, output, options.shard,
                fmt::format("chaos {} {} {} {}", options.seed, options.runs.value_or(0),
                            shard_work_of(scenario), join({options.faults.begin(), options.faults.end()})));
  options.report_folder = search.report_folder();
  options.folder = search.folder();
  options.on_stage = std::bind_front(&Search::print_stage, &search);
  options.on_learned = std::bind_front(&Search::print_profile, &search);
  options.on_progress = [&](const Campaign& campaign) {
    search.show_progress(fmt::format("{}, {} failed", counted(campaign.runs, "run"), campaign.failed));
  };
  return search.finish(run_campaign(scenario, options));
}

}  // namespace derail::cli
