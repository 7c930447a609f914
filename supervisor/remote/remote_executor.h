// Runs the tasks of a job on the nodes of its agents, and makes one history of what they report. The process
// that has it is the coordinator.
//
// Each agent fires the faults whose trigger and target are both on its node. The coordinator passes on the
// other triggers, and itself fires the faults that damage files.
#pragma once

#include "derail/supervisor/remote/agent_registry.h"
#include "derail/supervisor/remote/barrier_coordinator.h"
#include "derail/supervisor/task/executor.h"
#include "derail/supervisor/task/fault_dispatcher.h"
#include "derail/supervisor/task/task_environments.h"
#include "derail/supervisor/task/task_output.h"

namespace derail {

class RemoteExecutor final : public Executor {
 public:
  // Confines the calling process to the workspace, and waits for the agents. Throws an Error if they do not
  // come.
  RemoteExecutor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                 Recorder& recorder, FrameReader& hub);

  // Divides the ranks among the nodes that are left, in blocks.
  void begin_attempt(int attempt) override;
  TaskState& add_run(const TaskInfo& task, int attempt) override {
    return make_current(all_.emplace_back(task, attempt));
  }
  void start(const std::vector<Start>& starts) override;
  void stop(TaskState& run) override { end(run, Action::stop); }
  void kill(TaskState& run) override { end(run, Action::kill); }
  bool has_processes(const TaskState& run) override;
  void pass_restart_point(const CurrentRuns& ended) override { faults_.pass_restart_point(ended); }
  void add_fault(const Fault& fault) override;
  bool heal(TaskState& run) override;
  bool has_seen_a_save() const override { return has_seen_a_save_; }
  uint64_t changes() const override { return changes_; }
  void after_turn(bool is_congested) override;

  // These three wait for the agents.
  void finalize(const CurrentRuns& ended) override;
  Stalled inspect() override;
  bool close() override;

 private:
  using Action = to_agent::Control::Action;
  using Answers = std::map<int, from_agent::Answer>;  // By node.

  // Where a task's latest attempt runs.
  struct Assignment {
    int node = 0;
    Clock::time_point launched;
    bool has_processes = false;
    bool has_lost_its_node = false;  // To a fault.
    ScopedFd log;
  };

  std::vector<int> live_nodes() const;
  void announce_placement();
  void launch(TaskState& run, bool may_resume);
  void end(TaskState& run, Action action);
  Answers ask_all(to_agent::Message question);
  void when_not_asking(std::function<void()> action);
  void run_deferred();

  // In agent_reports.cc.
  void on_message(int node, from_agent::Message& message);
  void on_event(int node, from_agent::Recorded recorded);
  void on_fault(const FaultFired& fired, int node);
  void on_line(const from_agent::Line& line);
  void on_exit(TaskState& run, const TaskExited& exited, Duration time);
  void on_lost(int node);
  void pass_on(const std::vector<Firing>& due, const TaskState& reporter);
  TaskState& run_of(const std::string& task) const { return *runs_.at(ranks_.at(task)); }

  const Job& job_;
  const Workspace& workspace_;
  EventLoop& loop_;
  Recorder& recorder_;
  LogFolder logs_;
  std::deque<TaskState> all_;
  FaultDispatcher faults_;
  std::map<std::string, int> ranks_;
  std::vector<Assignment> assignments_;  // By rank.
  std::optional<AgentRegistry> agents_;

  // Of the job's current attempt.
  int attempt_ = 0;
  std::optional<TaskEnvironments> ports_;  // It keeps them reserved.
  std::optional<BarrierCoordinator> barriers_;

  std::optional<Answers> answers_;  // While a question is open.
  std::deque<std::function<void()>> deferred_;
  EventLoop::Handle deferred_timer_;
  std::set<int> closed_nodes_;
  uint64_t changes_ = 0;
  bool has_seen_a_save_ = false;
  bool were_all_traced_ = true;
};

}  // namespace derail
