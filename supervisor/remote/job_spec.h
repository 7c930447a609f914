// What an agent is told of the job.
#pragma once

#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

struct JobSpec {
  Job job;
  Workspace::Share workspace;
  Path folder;
  Environment environment;

  // Those of the RunOptions that apply on a node.
  bool trace = true;
  std::vector<std::string> watched_output;
  std::optional<std::set<std::string>> stepping_tasks;
  bool watch_reads = false;

  RunOptions options() const;
};

JobSpec job_spec_of(const Job& job, const Workspace& workspace, const RunOptions& options);

// The fault as sent to agents. Its index is unchanged, even if the coordinator fires it.
Fault as_agents_see_it(Fault fault, const Job& job);

// Throws an InputError for what cannot be done on several nodes, or only there.
void check_nodes(const Job& job);

}  // namespace derail
