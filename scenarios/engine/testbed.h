// One job's folder and its baseline's outputs, for as many runs as it takes to judge that job.
#pragma once

#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/spec/scenario.h"
#include "derail/supervisor/run_job.h"

namespace derail {

enum class Stage { baseline, trial, second_baseline };

// Where a stage's history and logs go.
Path folder_of(const Path& scenario_folder, Stage stage);

// Whether derail wrote this history file. A job may have a file of the same name.
bool is_a_history(const Path& file);

// Removes only what a run of derail has written there, so that none of it passes for a later run's.
void remove_results(const Path& folder);
void remove_all_results(const Path& scenario_folder);  // Of every stage.

// What the scenario's expectations need to have watched. `clean` need not have any run.
RunOptions options_for(const Scenario& scenario, Stage stage, const Runs& clean);

void write_history(const History& history, const Path& folder);

// Where a journalled run leaves the records of its state, for the resumes from its crash states.
Path state_folder_of(const Path& journal_file);

struct RunPlan {
  Stage stage = Stage::trial;
  RunOptions options;
  Path folder;  // For the history and the logs, if any.
  Observer observer;
  std::function<void()> prepare;  // Called once the job's folder is fresh and set up.
};

class Testbed {
 public:
  // `report_folder` is left out of the job's copy of its source.
  Testbed(const Job& job, const Path& report_folder) : workspace_(job, report_folder) {}

  Workspace& workspace() { return workspace_; }

  // A baseline has to come before the runs that are compared with it.
  History run(const Scenario& scenario, RunPlan plan);

  // For outputs that were not known when the baseline ran.
  void compare_with(const Path& snapshot) { expected_ = snapshot; }

  const Path& expected_outputs() const { return expected_; }

 private:
  History run_watched(const Job& job, RunOptions options, const Observer& observer);
  void set_up(const Scenario& scenario, const Job& job, const RunPlan& plan);
  RankFilesCompared compare_ranks(const Scenario& scenario, const std::string& pattern) const;
  std::vector<Compared> compare_with_baseline(const Scenario& scenario, const History& history,
                                              const std::set<Path>& clashes) const;
  std::vector<EventData> inspect_folder(const Scenario& scenario, Stage stage, const History& history,
                                        const std::set<Path>& clashes);
  bool is_only_a_copy(const Job& job, const std::string& pattern) const;
  Littered unusual_checkpoints(const Job& job) const;
  void clear_locks_outside(const History& history, Stage stage);

  Workspace workspace_;
  Path expected_;                        // A snapshot of the baseline's outputs.
  std::set<std::string> usual_shapes_;   // Of the files that it leaves.
  std::set<std::string> locks_outside_;  // What it makes outside its folder and removes again.
};

}  // namespace derail
