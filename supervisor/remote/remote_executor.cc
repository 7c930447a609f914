// What the coordinator tells its agents. What it hears from them is in agent_reports.cc.
#include "derail/supervisor/remote/remote_executor.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/supervisor/process/spawn.h"

namespace derail {
namespace {

constexpr Duration time_to_answer = std::chrono::minutes(1);

}  // namespace

RemoteExecutor::RemoteExecutor(const Job& job, Workspace& workspace, const RunOptions& options,
                               EventLoop& loop, Recorder& recorder, FrameReader& hub)
    : job_(job),
      workspace_(workspace),
      loop_(loop),
      recorder_(recorder),
      logs_(options.logs),
      faults_(job, workspace, options, loop, recorder, runs_, [this] { listener_.on_fault(); }) {
  for (const TaskInfo& task : all_tasks_of(job)) ranks_[task.name] = task.rank;
  assignments_.resize(ranks_.size());
  raise_descriptor_limit();
  workspace.confine_supervisor();  // Faults and globs have to see the folder as the tasks do.
  agents_.emplace(
      hub, job.nodes, job_spec_of(job, workspace, options), loop,
      AgentRegistry::Listener{std::bind_front(&RemoteExecutor::on_message, this),
                              [this](int node) { when_not_asking([this, node] { on_lost(node); }); }});
}

std::vector<int> RemoteExecutor::live_nodes() const {
  const std::vector<AgentRegistry::Node>& nodes = agents_->nodes();
  std::vector<int> live;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    if (!nodes[node].is_lost) live.push_back(node);
  }
  std::ranges::stable_sort(live, {}, [&](int node) { return nodes[node].order; });
  return live;
}

void RemoteExecutor::announce_placement() {
  const ClusterLayout& layout = ports_->layout();
  Placement placement{.ports = layout.ports, .master_port = layout.master_port};
  for (const TaskInfo& task : layout.tasks) {
    const AgentRegistry::Node& node = agents_->nodes()[assignments_[task.rank].node];
    placement.hosts.push_back(node.address);
    placement.nodes.push_back(node.name);
  }
  for (const int node : live_nodes()) {
    placement.interface = agents_->nodes()[node].interface;
    agents_->tell(node, to_agent::Place{attempt_, placement});
  }
}

void RemoteExecutor::begin_attempt(int attempt) {
  const std::vector<int> live = live_nodes();
  if (live.empty()) throw Error("every node has been lost");
  attempt_ = attempt;
  faults_.schedule().job_restarting();
  const std::vector<TaskInfo> tasks = tasks_of(job_, attempt);
  ports_.emplace(job_, tasks, workspace_);
  for (size_t rank = 0; rank < tasks.size(); ++rank)
    assignments_[rank].node = live[rank * std::min(live.size(), tasks.size()) / tasks.size()];
  announce_placement();
  barriers_.emplace(tasks, [this](std::optional<int> rank, const std::string& bytes) {
    agents_->tell(rank ? std::optional(assignments_[*rank].node) : std::nullopt,
                  to_agent::CollectiveEnded{rank, bytes});
  });
}

void RemoteExecutor::start(const std::vector<Start>& starts) {
  for (const Start& one : starts) one.run.is_started = true;
  for (const Start& one : starts) faults_.task_starting(one.run);
  for (const Start& one : starts) {
    one.run.is_resuming = one.may_resume && !resume_command_of(one.role, workspace_.folder()).empty();
    launch(one.run, one.may_resume);
  }
  ++changes_;
}

void RemoteExecutor::launch(TaskState& run, bool may_resume) {
  Assignment& assigned = assignments_[run.info.rank];
  if (agents_->nodes()[assigned.node].is_lost) {
    const std::vector<int> live = live_nodes();
    if (live.empty()) throw Error("every node has been lost");
    assigned.node = live[run.info.rank % live.size()];
    announce_placement();
  }
  assigned = {
      .node = assigned.node, .launched = Clock::now(), .has_processes = true, .log = logs_.open(run.who)};
  barriers_->on_started(run.info.rank, run.who.number);
  agents_->tell(assigned.node, to_agent::Start{run.info.rank, run.who.number, may_resume});
}

bool RemoteExecutor::has_processes(const TaskState& run) {
  return runs_[run.info.rank] == &run && assignments_[run.info.rank].has_processes;
}

void RemoteExecutor::end(TaskState& run, Action action) {
  faults_.schedule().task_ending(run.info.rank);
  run.note_stop(recorder_);
  if (has_processes(run))
    agents_->tell(assignments_[run.info.rank].node, to_agent::Control{action, run.info.rank});
}

bool RemoteExecutor::heal(TaskState& run) {
  if (!run.is_running() || run.stalls.empty()) return false;
  agents_->tell(assignments_[run.info.rank].node, to_agent::Control{Action::heal, run.info.rank});
  return true;
}

void RemoteExecutor::add_fault(const Fault& fault) {
  faults_.add(fault);
  agents_->tell(std::nullopt, to_agent::AddFault{as_agents_see_it(fault, job_)});
}

void RemoteExecutor::after_turn(bool is_congested) {
  agents_->flush();
  agents_->set_paused(is_congested);
}

// The listener must not hear of an end while it is in the middle of a decision.
void RemoteExecutor::when_not_asking(std::function<void()> action) {
  if (!answers_ && deferred_.empty()) return action();
  deferred_.push_back(std::move(action));
  deferred_timer_ = loop_.after(Duration::zero(), [this] { run_deferred(); });
}

void RemoteExecutor::run_deferred() {
  while (!deferred_.empty()) {
    const std::function<void()> action = std::move(deferred_.front());
    deferred_.pop_front();
    action();
  }
}

RemoteExecutor::Answers RemoteExecutor::ask_all(to_agent::Message question) {
  answers_.emplace();
  agents_->tell(std::nullopt, std::move(question));
  const auto first_missing = [&] {
    int node = 0;
    while (node < job_.nodes && (agents_->nodes()[node].is_lost || answers_->contains(node))) ++node;
    return node;
  };
  if (!agents_->wait_until([&] { return first_missing() == job_.nodes; }, time_to_answer + 2 * job_.grace))
    throw Error(fmt::format("the agent on {} does not answer", agents_->nodes()[first_missing()].name));
  listener_.on_loop_stall();
  return *std::exchange(answers_, std::nullopt);
}

void RemoteExecutor::finalize(const CurrentRuns& ended) {
  to_agent::Finalize question;
  for (const TaskState* run : ended) question.ranks.push_back(run->info.rank);
  ask_all(std::move(question));
}

Stalled RemoteExecutor::inspect() {
  std::map<Attempt, StalledTask> seen;
  for (auto& [node, answer] : ask_all(to_agent::Inspect{})) {
    for (StalledTask& task : answer.tasks) seen[task.who] = std::move(task);
  }
  Stalled stall;
  for (const TaskState* run : runs_) {
    if (run->exit && !run->exit->succeeded()) stall.missing.push_back(run->info.name);
    if (run->exit && run->exit->succeeded() && !run->info.service) stall.finished.push_back(run->info.name);
    if (!run->is_running()) continue;
    StalledTask& task = stall.tasks.emplace_back(std::move(seen[run->who]));
    task.who = run->who;
    task.last_step = last_step_of(*run, runs_);
    task.waits_at = barriers_->awaited_by(run->info.rank);
  }
  return stall;
}

bool RemoteExecutor::close() {
  ask_all(to_agent::Close{});
  run_deferred();
  return were_all_traced_;
}

}  // namespace derail
