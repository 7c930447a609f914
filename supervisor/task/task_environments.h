// The variables that tell a task who it is and where its peers are.
#pragma once

#include "derail/supervisor/job/conventions.h"
#include "derail/supervisor/job/ports.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

// Holds the ports for one attempt of the whole job. A task that is restarted alone keeps its addresses.
class TaskEnvironments {
 public:
  TaskEnvironments(const Job& job, const std::vector<TaskInfo>& tasks, const Workspace& workspace,
                   const Placement& placement = {});

  const ClusterLayout& layout() const { return cluster_; }

  void add(const TaskInfo& task);
  // Unlike a requeue, each `sbatch` gives the job a new number, and its restarts count from `first_attempt`.
  void set_slurm_job(int submissions, int first_attempt);

  Environment of(const TaskInfo& task, const Role& role, int attempt) const;

 private:
  int reserve_port() { return ports_.emplace_back().number(); }

  const Job& job_;
  size_t tasks_;
  int first_attempt_of_slurm_job_ = 0;
  std::vector<ReservedPort> ports_;
  Environment common_;
  ClusterLayout cluster_;
  std::vector<Convention> conventions_;
};

}  // namespace derail
