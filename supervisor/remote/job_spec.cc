#include "derail/supervisor/remote/job_spec.h"

#include <algorithm>

#include "derail/inject/kinds.h"
#include "derail/inject/schedule.h"
#include "derail/supervisor/job/environment.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {

void check_nodes(const Job& job) {
  for (const Fault& fault : job.faults) {
    if (job.nodes == 0 && type_of(fault.kind) == FaultType::node_loss)
      throw InputError("`node-loss` needs --nodes");
    if (job.nodes > 0 && (type_of(fault.kind) == FaultType::power_loss ||
                          type_of(fault.kind) == FaultType::hold || is_network_fault(fault)))
      throw InputError("`" + fault.kind + "` needs all tasks on one machine, and does not go with --nodes");
  }
  if (job.nodes > 0 && job.private_network)
    throw InputError("tasks on several nodes need the nodes' own network; with --nodes, leave `network` out");
}

Fault as_agents_see_it(Fault fault, const Job& job) {
  if (find_fault_kind(fault.kind)->effect != Effect::damage) return fault;
  const std::vector<TaskInfo> tasks = tasks_of(job);
  const auto first = std::find_if(tasks.begin(), tasks.end(),
                                  [&](const TaskInfo& task) { return is_named_by(task, fault.target); });
  // Only an agent sees these triggers. A file must be harmed once, so it is one agent.
  const bool is_local = fault.when.file || (fault.when.point && fault.when.point != restart_point);
  if (fault.when.file && fault.when.file->by.empty()) fault.when.file->by = fault.target;
  if (is_local && first != tasks.end()) fault.target = first->name;
  if (!is_local) fault.times = 0;
  return fault;
}

Json brief_for(const Job& job, const Workspace& workspace, const RunOptions& options) {
  Job local = job;
  local.timeout = local.hang_timeout = local.start_timeout = std::nullopt;
  for (Fault& fault : local.faults) fault = as_agents_see_it(fault, job);
  return {{"is", "brief"},
          {"job", local},
          {"workspace", workspace.share()},
          {"folder", workspace.folder()},
          {"environment", inherited_environment(job)},
          {"trace", options.trace},
          {"watched_output", options.watched_output},
          {"stepping_tasks", options.stepping_tasks},
          {"watch_reads", options.watch_reads}};
}

}  // namespace derail
