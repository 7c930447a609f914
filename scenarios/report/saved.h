// A report as it lies in its folder. The page, the JUnit file and the trace are made of nothing else, so
// `derail report` makes the same ones as the run did.
#pragma once

#include <map>

#include "derail/scenarios/engine/runner.h"
#include "derail/scenarios/report/source_lines.h"
#include "derail/scenarios/result/job_profile.h"

namespace derail {

struct SavedScenario {
  std::string name;
  Verdict verdict = Verdict::inconclusive;
  std::string headline;  // The verdict's cause.
  double seconds = 0;
  int64_t trials = 0;
  Judgement judgement;  // Replay files are named from the report's folder.
  std::optional<Exploration> exploration;
  std::optional<Campaign> campaign;
  JobProfile profile;

  Path folder;  // From the report's folder. Empty if it was never started.
  Duration grace{};
  double tolerance = 0;
  std::vector<std::string> ignore;
  SourceLines sources;
};

struct SavedReport {
  Verdict verdict = Verdict::inconclusive;
  std::vector<SavedScenario> scenarios;
  std::vector<std::pair<std::string, std::string>> skipped;  // Names and reasons.
};

// Throws an Error if this is no report.json.
SavedReport parse_report(std::string_view json);

struct SavedRun {
  enum class Kind { trial, replay, baseline, second_baseline };
  Kind kind = Kind::trial;
  std::string title;
  Path folder;  // From the report's folder.
  History history;
  std::string damage;  // Why the history is not whole, if it is not.
};

// Those that have left a history, with the ones that had faults first.
std::vector<SavedRun> read_runs(const Path& report_folder, const SavedScenario& scenario);

// As much as can be read of it.
SavedRun read_run(const Path& report_folder, const Path& folder);

// The first of this kind, or null.
const SavedRun* find_run(const std::vector<SavedRun>& runs, SavedRun::Kind kind);

}  // namespace derail
