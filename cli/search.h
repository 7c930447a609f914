// What `explore` and `chaos` share: a folder for the replay files, a line of progress, and the summary.
#pragma once

#include "derail/cli/commands.h"
#include "derail/scenarios/report/report_folder.h"

namespace derail::cli {

class Search {
 public:
  // `work` has to be the same for all shards.
  Search(const Scenario& scenario, const OutputOptions& output, Shard shard, const std::string& work);

  Path report_folder() const { return std::filesystem::absolute(out_); }
  const Path& folder() const { return folder_; }

  void announce(const std::string& stage);

  void tell(const JobProfile& profile);
  // Redrawn in place on a terminal. In a log it is a line now and then.
  void show_progress(const std::string& text);

  ExitCode finish(ScenarioResult result);

 private:
  void clear_progress();

  const Scenario& scenario_;
  std::unique_ptr<PrivateFolder> temporary_;  // Without --out. It stays only if a report is written there.
  Path out_;
  ReportFolder report_;
  Path folder_;
  bool is_line_open_ = false;
  Clock::time_point next_line_;
};

}  // namespace derail::cli
