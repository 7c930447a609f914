#include "derail/supervisor/task/task_environments.h"

#include <algorithm>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/protocol.h"
#include "derail/core/text.h"
#include "derail/supervisor/job/environment.h"
#include "derail/supervisor/job/slurm.h"
#include "derail/supervisor/job/sockets.h"

namespace derail {

TaskEnvironments::TaskEnvironments(const Job& job, const std::vector<TaskInfo>& tasks,
                                   const Workspace& workspace, const Placement& placement)
    : job_(job),
      tasks_(tasks.size()),
      common_(inherited_environment(job)),
      cluster_{.ports = placement.ports, .hosts = placement.hosts, .nodes = placement.nodes} {
  const auto world_size = std::ranges::count_if(tasks, [](const TaskInfo& task) { return !task.service; });
  common_["DERAIL_WORLD_SIZE"] = std::to_string(world_size);
  common_[protocol::socket_variable] = worker_socket(workspace.root());
  common_[control_variable] = control_socket(workspace.root());
  common_[supervisor_variable] = supervisor_socket(workspace.root());
  common_["PYTHONUNBUFFERED"] = "1";
  common_["PWD"] = workspace.folder();
  if (job.seed) common_["DERAIL_SEED"] = std::to_string(*job.seed);
  if (!workspace.temporary_folder().empty()) common_["TMPDIR"] = workspace.temporary_folder();
  // Gloo would look up the host's name, whose address does not exist in a private network.
  if (job.private_network || workspace.has_private_network()) common_["GLOO_SOCKET_IFNAME"] = "lo";
  for (const char* name : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME"}) {
    // On a cluster, the user may know of a faster network.
    if (!placement.interface.empty() && (placement.nodes.empty() || !common_.contains(name)))
      common_[name] = placement.interface;
  }
  if (!placement.nodes.empty()) common_[protocol::barrier_variable] = barrier_socket(workspace.root());
  if (job.runs_under(Scheduler::slurm)) enter_slurm_job(workspace.root(), workspace.folder(), common_);
  for (const TaskInfo& task : tasks) add(task);

  cluster_.world_size = world_size;
  cluster_.has_separate_gpus = !job.gpus.empty();
  if (storage_model(job.storage.kind).rules().is_node_local) {
    for (const TaskInfo& task : tasks)
      cluster_.nodes.push_back(std::to_string(job.storage.node_of(task.rank)));
  }
  cluster_.master_port = placement.master_port != 0 ? placement.master_port : reserve_port();
  conventions_ =
      job.conventions.value_or(std::vector<Convention>(tasks.size() > 1 ? 1 : 0, Convention::torch));
}

void TaskEnvironments::add(const TaskInfo& task) {
  cluster_.tasks.push_back(task);
  while (task.rank >= std::ssize(cluster_.ports)) cluster_.ports.push_back(reserve_port());
  std::string& addresses = common_[addresses_variable(task.role)];
  addresses += (addresses.empty() ? "" : ",") + cluster_.address_of(task.rank);
}

void TaskEnvironments::set_slurm_job(int submissions, int first_attempt) {
  first_attempt_of_slurm_job_ = first_attempt;
  common_["SLURM_JOB_ID"] = common_["SLURM_JOBID"] = std::to_string(std::stoi(slurm_job_id) + submissions);
}

Environment TaskEnvironments::of(const TaskInfo& task, const Role& role, int attempt) const {
  Environment environment = common_;
  if (!job_.gpus.empty()) {
    std::vector<std::string> share;
    for (size_t gpu = task.rank; gpu < job_.gpus.size(); gpu += tasks_) share.push_back(job_.gpus[gpu]);
    environment["CUDA_VISIBLE_DEVICES"] = join(share, ",");
  }
  for (const Convention convention : conventions_) apply_convention(convention, cluster_, task, environment);
  if (job_.runs_under(Scheduler::kubernetes))
    environment["JOB_COMPLETION_INDEX"] = std::to_string(task.index);
  if (job_.runs_under(Scheduler::slurm) && attempt > first_attempt_of_slurm_job_)
    environment["SLURM_RESTART_COUNT"] = std::to_string(attempt - first_attempt_of_slurm_job_);
  for (const Environment* chosen : {&job_.environment, &role.environment}) {
    for (const auto& [name, value] : *chosen) environment[name] = value;
  }
  if (job_.runs_under(Scheduler::slurm)) put_slurm_commands_first(environment);
  environment["DERAIL_TASK"] = task.name;
  environment["DERAIL_RANK"] = std::to_string(task.rank);
  environment["DERAIL_ATTEMPT"] = std::to_string(attempt);
  environment["DERAIL_PORT"] = std::to_string(cluster_.ports[task.rank]);
  if (!cluster_.nodes.empty() && job_.storage.is_local())
    environment["DERAIL_NODE"] = cluster_.nodes.at(task.rank);
  return environment;
}

}  // namespace derail
