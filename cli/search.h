// What `explore` and `chaos` share: a folder for the replay files, a line of progress, and the summary.
#pragma once

#include "derail/cli/commands.h"
#include "derail/scenarios/publish/report_writer.h"

namespace derail::cli {

class Search {
 public:
  // `scenario` has to outlive this. `work` has to be the same for all shards.
  Search(const Scenario& scenario, const OutputOptions& output, Shard shard, const std::string& work);

  Path report_folder() const { return std::filesystem::absolute(out_); }
  const Path& folder() const { return folder_; }

  void print_stage(const std::string& stage);
  void print_profile(const JobProfile& profile);

  // Redrawn in place on a terminal. In a log it is a line now and then.
  void show_progress(const std::string& text);

  ExitCode finish(ScenarioResult result);

 private:
  void clear_progress();

  const Scenario& scenario_;
  Shard shard_;
  std::unique_ptr<PrivateFolder> temporary_;  // Without --out. It stays only if a report is written there.
  Path out_;
  ReportWriter report_;
  Path folder_;
  bool is_line_open_ = false;
  Clock::time_point next_line_;
};

}  // namespace derail::cli
