// Finds the moments at which a job cannot die and come back right (docs/explore.md).
//
// It only makes scenarios and states to start them from. The testbed runs them and the checks judge them,
// so that `derail run` says the same of a replay file.
#pragma once

#include <set>

#include "derail/scenarios/run/runner.h"

namespace derail {

// Whether trials of a Python job are forked from interpreters that have done its imports.
enum class Warm { if_it_pays, always, never };

struct ExploreOptions {
  std::set<FaultFamily> families = {FaultFamily::kill};
  int jobs = 0;  // Trials side by side. By default as many as the cores allow.
  std::optional<Duration> budget;
  Path report_folder;  // As in RunnerOptions.
  Path folder;         // It must be set, since the replay files go there.

  std::function<void(const std::string&)> on_stage;
  std::function<void(int64_t done, int64_t all, int64_t failed)> on_progress;

  Warm warm = Warm::if_it_pays;
  Shard shard;
  std::function<void(const JobProfile&)> on_learned;
  std::set<FaultFamily> optional_families;  // Those of `families` that are passed over if they do not apply.
  bool is_exhaustive = false;               // Every point is tried, cold and to its end.
  bool remembers =
      false;  // Passes stay in `folder` until all has been tried, for a later call to go on from.
};

// Of the scenario it takes the job without its faults, and what has to hold in any run. The rest is learned.
// The caller must have a single thread. A failure of derail's own becomes an inconclusive result.
ScenarioResult explore(const Scenario& scenario, const ExploreOptions& options);

}  // namespace derail
