// The histories that lie in a report's folder, which the page and the trace draw.
#pragma once

#include "derail/scenarios/report/report.h"

namespace derail {

struct SavedRun {
  enum class Kind { trial, replay, baseline, second_baseline };
  Kind kind = Kind::trial;
  std::string title;
  Path folder;  // From the report's folder.
  History history;
  std::string damage;  // Why the history is not whole, if it is not.
};

// Those that have left a history, with the ones that had faults first.
std::vector<SavedRun> read_runs(const Path& report_folder, const ScenarioReport& scenario);

// As much as can be read of it.
SavedRun read_run(const Path& report_folder, const Path& folder);

// The first of this kind, or null.
const SavedRun* find_run(const std::vector<SavedRun>& runs, SavedRun::Kind kind);

}  // namespace derail
