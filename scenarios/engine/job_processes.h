// What a job's clean runs have shown of its processes, and so what faults can be aimed at.
#pragma once

#include "derail/scenarios/engine/testbed.h"
#include "derail/scenarios/result/job_profile.h"

namespace derail {

struct JobProcesses {
  // A fault's target, with the lines that it runs while it trains.
  struct Lines {
    std::string target;
    std::vector<TrainingLine> lines;
  };

  std::vector<int> ranks;                  // Under the job's own launchers.
  std::optional<std::string> with_loader;  // A target that has a loader's workers.
  std::set<int> signals;                   // The warning signals for which it has handlers where it trains.
  std::set<int> script_signals;            // And those that a script around it traps.
  bool runs_python = false;
  std::vector<Lines> lines;  // Of the first and the last that has any. They take a run of their own.
};

JobProcesses processes_in(const History& clean_run);

void add_facts_of_processes(const JobProcesses& processes, JobProfile& profile);

// From a run whose state watcher lists lines.
std::vector<JobProcesses::Lines> lines_in(const History& run, const JobProcesses& processes);

}  // namespace derail
