// The folder that --out names.
//
// Each result is appended to a log as soon as it is known, and report.json is made of that log. So what a
// killed derail has left can be made into a report later, in which all that did not end is inconclusive.
#pragma once

#include <set>

#include "derail/core/descriptor.h"
#include "derail/scenarios/engine/runner.h"

namespace derail {

inline constexpr const char* results_file = "report.results.jsonl";

// Gives each scenario of a report a plain name of its own.
class FolderNames {
 public:
  std::string next(const std::string& scenario);

 private:
  std::set<std::string> taken_;
};

class ReportFolder {
 public:
  // Makes the folder, and removes an earlier report so that it cannot be taken for this one. `work` says what
  // is split into shards, so that those of other work are not merged with this one. Throws an InputError if
  // nothing can be written there, or if another run is writing there.
  ReportFolder(Path folder, const std::vector<Scenario>& scenarios, Shard shard, const std::string& work);

  // Each scenario that is not skipped begins and ends in turn. Returns the folder for its histories.
  Path begin(const Scenario& scenario);
  void end(const Scenario& scenario, const ScenarioResult& result);

  // Writes report.json and its views.
  void finish() const;

 private:
  void append(const std::string& line);

  Path folder_;
  Path current_;  // From `folder_`.
  FolderNames names_;
  std::string log_;
  ScopedFd lock_;
  ScopedFd file_;
};

// Whether derail has begun a report there.
bool holds_a_report(const Path& folder);

// Whether there are histories, in it or in the folders of its scenarios.
bool holds_histories(const Path& folder);

bool is_being_written(const Path& folder);

// Whether its log has a scenario with a folder of that name.
bool has_begun_in(const Path& folder, const std::string& name);

struct StoredReport {
  std::string json;
  bool is_recovered =
      false;  // report.json is missing or damaged, and this is what the log or the histories give.
};
StoredReport read_report(const Path& folder);

}  // namespace derail
