#include "derail/cli/search.h"

#include <fmt/core.h>

#include "derail/cli/live_log.h"
#include "derail/cli/reporting.h"
#include "derail/cli/terminal.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/summary.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail::cli {
namespace {

constexpr Duration progress_line_interval = std::chrono::seconds(10);

void remove_if_unfinished(const Path& folder) {
  if (!is_present(folder / json_file)) remove_tree(folder);
}

}  // namespace

Search::Search(const Scenario& scenario, const OutputOptions& output, Shard shard, const std::string& work)
    : scenario_(scenario),
      shard_(shard),
      temporary_(output.out.empty() ? std::make_unique<PrivateFolder>(Path(), remove_if_unfinished)
                                    : nullptr),
      out_(temporary_ ? temporary_->path() : Path(output.out)),
      report_(out_, {scenario}, shard, work),
      folder_(std::filesystem::absolute(report_.begin(scenario))),
      next_line_(Clock::now() + progress_line_interval) {
  catch_interruptions();
}

void Search::print_stage(const std::string& stage) {
  clear_progress();
  print_heading(scenario_.name, stage);
}

void Search::print_profile(const JobProfile& profile) {
  if (profile.facts.empty()) return;
  print_stage("learned");
  print(format_profile(profile));
}

void Search::show_progress(const std::string& text) {
  if (is_a_terminal()) {
    print(fmt::format("\r\x1b[K{}", text));
    is_line_open_ = true;
  } else if (const Clock::time_point now = Clock::now(); now > next_line_) {
    print(fmt::format("   {}\n", text));
    next_line_ = now + progress_line_interval;
  }
}

void Search::clear_progress() {
  if (std::exchange(is_line_open_, false)) print("\r\x1b[K");
}

ExitCode Search::finish(ScenarioResult result) {
  clear_progress();
  for (Finding& finding : result.judgement.findings) {
    if (!finding.replay.empty())
      finding.replay = out_ / Path(finding.replay).lexically_relative(report_folder());
  }
  report_.end(scenario_, result);

  if (result.runs.baseline && result.runs.baseline->outcome() != Outcome::completed)
    print_baseline_events(*result.runs.baseline);
  const Verdict verdict = result.judgement.verdict();
  print('\n' + painted(format_summary(result), verdict));
  if (shard_.count > 1)
    print(fmt::format("This is only shard {} of {}. `derail report` gives the verdict on all of them.\n",
                      shard_.number, shard_.count));
  result = {};  // The report of a long plan needs the room.
  return temporary_ && verdict == Verdict::pass ? passed : finish_report(report_, out_, verdict);
}

}  // namespace derail::cli
