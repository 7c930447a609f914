#include "derail/supervisor/remote/job_spec.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/inject/kinds.h"
#include "derail/inject/schedule.h"
#include "derail/supervisor/job/environment.h"

namespace derail {

void check_nodes(const Job& job) {
  for (const Fault& fault : job.faults) {
    if (job.nodes == 0 && type_of(fault.kind) == FaultType::node_loss)
      throw InputError("`node-loss` needs --nodes");
    if (job.nodes > 0 && kind_named(fault.kind).needs_one_machine)
      throw InputError("`" + fault.kind + "` needs all tasks on one machine, and does not go with --nodes");
  }
  if (job.nodes > 0 && job.private_network)
    throw InputError("tasks on several nodes need the nodes' own network; with --nodes, leave `network` out");
}

Fault as_agents_see_it(Fault fault, const Job& job) {
  if (find_fault_kind(fault.kind)->effect != Effect::damage) return fault;
  const std::vector<TaskInfo> tasks = tasks_of(job);
  const auto first =
      std::ranges::find_if(tasks, [&](const TaskInfo& task) { return is_named_by(task, fault.target); });
  // Only an agent sees these triggers. A file must be damaged once, so it is one agent.
  const bool is_local = fault.when.file || (fault.when.point && fault.when.point != restart_point);
  if (fault.when.file && fault.when.file->by.empty()) fault.when.file->by = fault.target;
  if (is_local && first != tasks.end()) fault.target = first->name;
  if (!is_local) fault.times = 0;
  return fault;
}

JobSpec job_spec_of(const Job& job, const Workspace& workspace, const RunOptions& options) {
  Job on_a_node = job;
  on_a_node.nodes = 0;
  for (Fault& fault : on_a_node.faults) fault = as_agents_see_it(fault, job);
  return {on_a_node,     workspace.share(),      workspace.folder(),     inherited_environment(job),
          options.trace, options.watched_output, options.stepping_tasks, options.watch_reads};
}

RunOptions JobSpec::options() const {
  RunOptions all;
  all.trace = trace;
  all.watched_output = watched_output;
  all.stepping_tasks = stepping_tasks;
  all.watch_reads = watch_reads;
  return all;
}

}  // namespace derail
