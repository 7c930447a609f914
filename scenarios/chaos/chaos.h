// Runs a job under random schedules of faults, and shrinks those that it does not survive (docs/explore.md).
//
// Like the explorer, it only makes scenarios. The testbed runs them and the checks judge them.
#pragma once

#include <set>

#include "derail/scenarios/run/runner.h"

namespace derail {

// "process", "time", "disk", "network" and "numbers".
const std::vector<std::string>& chaos_families();

// The kinds of fault that belong to those.
std::set<std::string> chaos_kinds();

struct ChaosOptions {
  uint64_t seed = 0;
  std::optional<Duration> budget = std::chrono::minutes(10);
  std::optional<int64_t> runs;   // Of all shards together.
  std::set<std::string> faults;  // Families or kinds. By default all.
  int jobs = 0;
  Shard shard;
  Path report_folder;  // As in ExploreOptions.
  Path folder;

  std::function<void(const std::string&)> on_stage;
  std::function<void(const Campaign&)> on_progress;
  std::function<void(const JobProfile&)> on_learned;
};

// The caller must have a single thread. A failure of derail's own becomes an inconclusive result.
ScenarioResult run_campaign(const Scenario& scenario, const ChaosOptions& options);

}  // namespace derail
