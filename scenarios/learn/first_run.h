// The first run without faults, from a folder that holds nothing of the job's earlier runs.
//
// Which files those are shows only once the job has run, so it may take several tries.
#pragma once

#include <memory>

#include "derail/scenarios/engine/trial_pool.h"
#include "derail/scenarios/learn/earlier_files.h"
#include "derail/scenarios/learn/observation.h"

namespace derail {

struct LearnOptions {
  Path report_folder;  // As in RunnerOptions.
  Path folder;
  Deadline deadline;
  std::function<void(const std::string&)> on_stage;
  std::function<void(std::string_view)> on_output;  // Of the first run.
  // For the first run, and then for a resume from that run's timeline.
  std::function<Path(Testbed&, const Timeline*)> install_import_recorder;
  FindingKind when_out_of_time = FindingKind::not_checked;
};

struct FirstRun {
  std::unique_ptr<Testbed> testbed;
  Observation seen;
  FileNames hidden;                  // The user's, which the job's folder starts without.
  std::vector<std::string> outside;  // Folders elsewhere that the job has made and saves in.
  bool has_failed_with_recorder = false;
};

// Whether the user has said what to compare. Records, and files on which ranks have to agree, do not say
// that.
bool names_outputs(const Scenario& scenario);

FirstRun make_first_run(const Scenario& scenario, const LearnOptions& options);

// Runs the job without faults, and records all that there is to learn from.
Observation observe(Testbed& testbed, const Scenario& scenario, RunPlan plan);

}  // namespace derail
