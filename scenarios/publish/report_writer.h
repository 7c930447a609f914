// Writes a report into the folder that --out names, as the run goes (report/report_folder.h has the layout).
// It holds a lock on the folder for as long as it lives.
#pragma once

#include "derail/core/descriptor.h"
#include "derail/scenarios/report/report_folder.h"
#include "derail/scenarios/run/runner.h"

namespace derail {

class ReportWriter {
 public:
  // Makes the folder, and removes an earlier report so that it cannot be taken for this one. `work` says what
  // is split into shards, so that those of other work are not merged with this one. Throws an InputError if
  // nothing can be written there, or if another run is writing there.
  ReportWriter(Path folder, const std::vector<Scenario>& scenarios, Shard shard, const std::string& work);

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

// Whether a ReportWriter, in any process, has that folder.
bool is_being_written(const Path& folder);

}  // namespace derail
