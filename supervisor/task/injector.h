// Fires any fault on tasks that run on this machine. Their runs must all be TaskRuns.
#pragma once

#include "derail/supervisor/task/fault_dispatcher.h"
#include "derail/supervisor/task/rank_victim.h"

namespace derail {

class Network;

class Injector : public FaultDispatcher {
 public:
  Injector(const Job& job, const Workspace& workspace, const RecordingOptions& options,
           const TaskRun::Tools& tools, const CurrentRuns& runs, std::function<void()> on_fired);

  // Without these, network faults and `node-loss` misfire.
  void set_network(Network& network) { network_ = &network; }
  void set_node_loss(std::function<void()> lose_node) { lose_node_ = std::move(lose_node); }

  // A power loss that has killed the tasks, and whose changes to the disk are still to be made.
  std::optional<Fault> take_power_loss() { return std::exchange(power_loss_, std::nullopt); }

 private:
  bool can_fire(const FaultKind& /*kind*/) const override { return true; }
  FaultFired fire_at(size_t index, TaskState& state) override;
  void on_schedule_changed(TaskState& run) override;

  FaultContext context_with_task(size_t index, TaskRun& run);
  RankVictim* rank_under_launcher(const Fault& fault, TaskRun& run);

  Tracer& tracer_;
  Network* network_ = nullptr;
  std::function<void()> lose_node_;
  std::optional<Fault> power_loss_;
  std::list<RankVictim> ranks_;  // Their faults' timers refer to them.
};

}  // namespace derail
