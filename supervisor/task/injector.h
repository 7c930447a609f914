// Fires the faults that the schedule says are due, and records what they did.
#pragma once

#include <functional>
#include <list>

#include "derail/inject/schedule.h"
#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"
#include "derail/supervisor/task/rank_victim.h"

namespace derail {

class Network;

class Injector {
 public:
  Injector(const Job& job, const Workspace& workspace, const RunOptions& options, const TaskRun::Tools& tools,
           const CurrentRuns& runs, std::function<void()> on_fired);

  FaultSchedule& schedule() { return schedule_; }

  // Before the task's process exists, and once it has executed its program.
  void task_starting(TaskRun& run);
  void task_began(TaskRun& run);

  // While the job runs. An `after` counts from now. Throws an InputError for an unknown kind or target.
  void add(const Fault& fault);

  void fire(const std::vector<Firing>& due);

  void note_files_watched() { are_files_watched_ = true; }

  void use(Network& network) { network_ = &network; }
  void leave_tasks_to(RemoteTasks& remote) { tools_.remote = &remote; }
  void note_fired_elsewhere(const FaultFired& fired, TaskRun& run);
  bool has_lost_the_node() const { return has_lost_the_node_; }

  // A power loss that has killed the tasks, and whose changes to the disk are still to be made.
  std::optional<Fault> take_power_loss() { return std::exchange(power_loss_, std::nullopt); }

 private:
  FaultContext site_for(size_t index, TaskRun& run);
  void strike(size_t index, TaskRun& run);
  void mark_victim(const Fault& fault, const FaultKind& kind, TaskRun& run, pid_t victim);
  RankVictim* rank_under_launcher(const Fault& fault, TaskRun& run);

  const Job& job_;
  const Workspace& workspace_;
  TaskRun::Tools tools_;
  const CurrentRuns& runs_;
  std::function<void()> on_fired_;
  FaultSchedule schedule_;
  std::list<EventLoop::Handle> delayed_damage_;
  bool are_files_watched_ = false;
  Network* network_ = nullptr;
  bool is_on_a_node_;
  bool has_lost_the_node_ = false;
  std::optional<Fault> power_loss_;
  std::list<RankVictim> ranks_;  // Their faults' timers refer to them.
};

}  // namespace derail
