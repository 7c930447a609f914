#include "derail/scenarios/report/saved_runs.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/folded_steps.h"
#include "derail/core/history_format.h"
#include "derail/scenarios/engine/testbed.h"

namespace derail {

SavedRun read_run(const Path& report_folder, const Path& folder) {
  SavedRun run{.folder = folder};
  run.history =
      salvage_history(report_folder / folder / "history.jsonl", run.damage, StepFolder::long_history);
  if (run.damage.empty() && run.history.all<JobEnded>().empty())
    run.damage = "the history ends before the job does";
  return run;
}

std::vector<SavedRun> read_runs(const Path& report_folder, const ScenarioReport& scenario) {
  using enum SavedRun::Kind;
  constexpr size_t most_replays = 20;
  std::vector<SavedRun> runs;
  const auto add = [&](SavedRun::Kind kind, std::string title, const Path& folder) {
    if (folder.empty() || !is_present(report_folder / folder / "history.jsonl")) return;
    SavedRun& run = runs.emplace_back(read_run(report_folder, folder));
    run.kind = kind;
    run.title = std::move(title);
  };
  const std::vector<Finding>& findings = scenario.judgement.findings;
  for (size_t index = 0; index < findings.size() && runs.size() < most_replays; ++index) {
    if (findings[index].origin || findings[index].shrinking)
      add(replay, fmt::format("Replay of finding {}", index + 1), Path(findings[index].replay).parent_path());
  }
  if (!scenario.exploration && !scenario.campaign) add(trial, "The run", scenario.folder);
  add(baseline, "The baseline", folder_of(scenario.folder, Stage::baseline));
  add(second_baseline, "The second baseline", folder_of(scenario.folder, Stage::second_baseline));
  return runs;
}

const SavedRun* find_run(const std::vector<SavedRun>& runs, SavedRun::Kind kind) {
  const auto found = std::ranges::find_if(runs, [&](const SavedRun& run) { return run.kind == kind; });
  return found != runs.end() ? &*found : nullptr;
}

}  // namespace derail
