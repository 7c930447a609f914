// What all trials of a job are compared with: its runs without faults, and what follows from them.
#pragma once

#include "derail/scenarios/analysis/path_normalizer.h"
#include "derail/scenarios/engine/job_processes.h"
#include "derail/scenarios/engine/testbed.h"
#include "derail/scenarios/engine/timing_profile.h"

namespace derail {

struct Baseline {
  Scenario scenario;  // With all that was learned, and with time-outs that suit the job.
  Runs clean;
  PathNormalizer normalizer;
  TimingProfile timing;
  bool trace = true;
  std::vector<Fault> order;  // The `hold` faults that make a resumed run's calls come in a repeatable order.
  bool watches_steps = false;  // The job reports none, so the state watcher counts them.
  JobProcesses processes;
  std::set<std::string> restored_files;             // That the learner's resume has read.
  std::shared_ptr<const StoredBytes> stored_bytes;  // Of the first run's journal.
};

// Its tasks, or the ranks that they start.
size_t process_count_of(const Baseline& baseline);

// What every run of the job has in common.
void apply_baseline(const Baseline& baseline, RunOptions& options);

// For a run without faults, whose history goes to its place in `scenario_folder`.
RunPlan plan_clean_run(const Baseline& baseline, Stage stage, const Path& scenario_folder);

// Fills in the processes, and with `wants_lines` makes one more run if the job is in Python.
void survey_processes(Baseline& baseline, Testbed& testbed, bool wants_lines);

// One that every run makes or writes outside its folder under the same name, such as a lock or shared memory.
std::optional<std::string> shared_outside_file(const Baseline& baseline);

// Gives the job the time that its faults and its storage may rightly take.
void allow_for_faults(Job& job);

// How many trials may run side by side, if `wanted` is 0 or more than that. Sets the time-outs to suit, and
// says in `why_one` why it is only one.
int choose_slots(Baseline& baseline, const Journal& clean_run, const Workspace& workspace, int wanted,
                 std::string& why_one);

}  // namespace derail
