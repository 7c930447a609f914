// Runs the tasks of a job on the nodes of its agents, and makes one history of what they report.
//
// The Supervisor decides as it does on one machine, from TaskRuns that mirror the real ones. Each agent fires
// the faults whose trigger and target are both on its node. The coordinator passes on the other triggers,
// and itself fires the faults that damage files.
#pragma once

#include "derail/supervisor/remote/agent_registry.h"
#include "derail/supervisor/remote/barrier_coordinator.h"
#include "derail/supervisor/task/executor.h"
#include "derail/supervisor/task/injector.h"

namespace derail {

class Coordinator : public Executor, public RemoteTasks {
 public:
  // Waits for the agents. Throws an Error if they do not come.
  Coordinator(const Job& job, const Workspace& workspace, const RunOptions& options, EventLoop& loop,
              Recorder& recorder, const CurrentRuns& runs, Injector& injector, Listener listener);

  // Deals the ranks out over the nodes that are left, in blocks.
  void begin_attempt(int attempt, const ClusterLayout& ports);
  void launch(TaskRun& run, Start start) override;

  // These three wait for the agents.
  void finalize(const std::vector<TaskRun*>& ended) override;
  Stalled inspect() override;
  void close() override;

  void after_turn() { agents_.flush(); }
  void set_output_paused(bool paused) override { agents_.set_paused(paused); }
  bool has_seen_a_save() const override { return has_seen_a_save_; }
  bool is_tracing() const override { return is_tracing_; }

  void stop(const TaskRun& run) override { order("stop", run); }
  void kill(const TaskRun& run) override { order("kill", run); }
  void heal(const TaskRun& run) override { order("heal", run); }
  void add(const Fault& fault) override;
  bool has_processes(const TaskRun& run) const override;

 private:
  struct Post {
    int node = 0;
    Clock::time_point launched;
    bool has_started = false;
    bool is_occupied = false;
    bool has_lost_its_node = false;  // To a fault.
    ScopedFd log;
  };

  std::vector<int> live_nodes() const;
  void announce_placement();
  void order(const char* what, const TaskRun& run);
  std::map<int, nlohmann::json> ask_all(const nlohmann::json& question);
  void when_free(std::function<void()> action);
  void catch_up();

  void on_message(int node, const nlohmann::json& message);
  void on_event(int node, const nlohmann::json& message);
  void on_fault(const FaultFired& fired, int node);
  void on_line(const std::string& prefix, const std::string& text);
  void on_exit(TaskRun& run, Event event, bool hides_a_death);
  void on_lost(int node);
  void pass_on(const std::vector<Firing>& due, const TaskRun& reporter);
  TaskRun& run_of(const std::string& task) const { return *runs_.at(ranks_.at(task)); }

  const Job& job_;
  EventLoop& loop_;
  Recorder& recorder_;
  const CurrentRuns& runs_;
  Injector& injector_;
  Listener listener_;
  std::map<std::string, int> ranks_;
  std::vector<Post> posts_;  // By rank.
  int attempt_ = 0;
  Placement placement_;
  std::optional<BarrierCoordinator> barriers_;
  std::map<int, nlohmann::json>* answers_ = nullptr;  // While a question is open.
  std::deque<std::function<void()>> put_off_;
  EventLoop::Handle catching_up_;
  std::set<int> closed_;
  bool has_seen_a_save_ = false;
  bool is_tracing_ = true;
  AgentRegistry agents_;
};

}  // namespace derail
