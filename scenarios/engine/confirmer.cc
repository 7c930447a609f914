#include "derail/scenarios/engine/confirmer.h"

#include <fmt/format.h>

#include "derail/core/text.h"
#include "derail/scenarios/spec/writer.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {

Replays Confirmer::replay(TrialSpec spec, FindingKind kind, ReplayRule rule) const {
  spec.name_call_sites = true;
  Replays replays;
  TrialPool pool(testbed_, baseline_, side_by_side_);
  const auto wants_more = [&] {
    return replays.count < rule.least ||
           (pool.is_idle() && replays.hits < rule.needed && replays.count < rule.most &&
            (replays.hits > 0 || rule.needed == 1));
  };
  while (!was_interrupted() && (wants_more() || !pool.is_idle())) {
    if (!wants_more() || !pool.has_room()) {
      pool.wait();
      continue;
    }
    spec.folder = scratch_.empty() ? Path() : scratch_ / fmt::format("replay-{}", replays.count);
    if (!spec.folder.empty()) remove_results(spec.folder);
    ++replays.count;
    pool.start(spec, [&replays, kind, folder = spec.folder](TrialResult result) {
      if (result.error_of(kind) == nullptr) return;
      ++replays.hits;
      replays.result = std::move(result);
      replays.folder = folder;
    });
  }
  replays.is_confirmed = replays.hits >= rule.needed;
  return replays;
}

void store_finding(Finding& finding, Scenario replay, FindingKind kind, const Path& from, const Path& home) {
  std::error_code ignored;
  std::filesystem::rename(from, home, ignored);
  std::filesystem::create_directories(home);
  replay.name = fmt::format("{}-{}", replay.name, name_of(kind));
  write_file(finding.replay = home / "replay.yaml", write_scenario(replay, printable(finding.message)));
}

void remove_trials(const Path& scenario_folder) {
  for (const Path& trial : expand_glob(scenario_folder, "trials/*")) remove_results(trial);
  std::error_code ignored;
  std::filesystem::remove(scenario_folder / "trials", ignored);
}

void remove_findings(const Path& scenario_folder) {
  for (const Path& finding : expand_glob(scenario_folder, "finding-*")) remove_results(finding);
}

}  // namespace derail
