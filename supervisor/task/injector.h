// Fires any fault on tasks that run on this machine. Their runs must all be TaskRuns.
#pragma once

#include "derail/supervisor/task/executor.h"
#include "derail/supervisor/task/fault_dispatcher.h"
#include "derail/supervisor/task/process_victim.h"

namespace derail {

class Network;

class Injector : public FaultDispatcher {
 public:
  Injector(const Job& job, const Workspace& workspace, const RecordingOptions& options,
           const TaskRun::Tools& tools, const CurrentRuns& runs, const Executor::Listener& listener);

  // A Python process waits at a line. Returns the fault whose exception it is to raise there, if any.
  std::optional<int> on_source_line(TaskRun& run, pid_t process, std::string_view place, int64_t nth);

  // Without these, network faults and `node-loss` misfire.
  void set_network(Network& network) { network_ = &network; }
  void set_node_loss(std::function<void()> lose_node) { lose_node_ = std::move(lose_node); }

  // It is called while the tasks are still there.
  void listen_for_power_loss(std::function<void()> listener) { before_power_loss_ = std::move(listener); }
  // A power loss that has killed the tasks, and whose changes to the disk are still to be made.
  std::optional<Fault> take_power_loss() { return std::exchange(power_loss_, std::nullopt); }

 private:
  bool can_fire(const FaultKind& /*kind*/) const override { return true; }
  FaultFired fire_at(size_t index, TaskState& state) override;
  void on_schedule_changed(TaskState& run) override;

  FaultContext context_with_task(size_t index, TaskRun& run);
  std::optional<Duration> time_to_wait(size_t index, TaskState& run) override;
  std::optional<int> rank_under_launcher(const Fault& fault, const TaskRun& run);
  pid_t trainer_of(const TaskRun& run);
  ProcessVictim* victim_of(const Fault& fault, TaskRun& run, std::optional<int> rank);
  void arm_exception(pid_t process, int fault);

  Tracer& tracer_;
  const Executor::Listener& listener_;
  std::function<void()> before_power_loss_;
  std::map<pid_t, int> exceptions_;  // The faults that processes are to raise at their next line.
  pid_t at_a_line_ = 0;
  std::set<int> overlapped_;  // Attempts.
  Network* network_ = nullptr;
  std::function<void()> lose_node_;
  std::optional<Fault> power_loss_;
  std::list<ProcessVictim> victims_;  // Their faults' timers refer to them.
};

}  // namespace derail
