// What an agent is told of the job.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

// Throws an InputError for what cannot be done on several nodes, or only there.
void check_nodes(const Job& job);

// It keeps its place in the list, also if it is the coordinator's to fire.
Fault as_agents_see_it(Fault fault, const Job& job);

nlohmann::json brief_for(const Job& job, const Workspace& workspace, const RunOptions& options);

}  // namespace derail
