// What the coordinator tells its agents. What it hears from them is in reports.cc.
#include "derail/supervisor/remote/coordinator.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/supervisor/remote/job_spec.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {
namespace {

constexpr Duration time_to_answer = std::chrono::minutes(1);

}  // namespace

Coordinator::Coordinator(const Job& job, const Workspace& workspace, const RunOptions& options,
                         EventLoop& loop, Recorder& recorder, const CurrentRuns& runs, Injector& injector,
                         Listener listener)
    : job_(job),
      loop_(loop),
      recorder_(recorder),
      runs_(runs),
      injector_(injector),
      listener_(std::move(listener)),
      agents_(options.agents, job.nodes, brief_for(job, workspace, options), loop,
              {std::bind_front(&Coordinator::on_message, this),
               [this](int node) { when_free([this, node] { on_lost(node); }); }}) {
  for (const TaskInfo& task : all_tasks_of(job)) ranks_[task.name] = task.rank;
  posts_.resize(ranks_.size());
}

std::vector<int> Coordinator::live_nodes() const {
  const std::vector<AgentRegistry::Node>& nodes = agents_.nodes();
  std::vector<int> live;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    if (!nodes[node].is_lost) live.push_back(node);
  }
  std::stable_sort(live.begin(), live.end(),
                   [&](int left, int right) { return nodes[left].order < nodes[right].order; });
  return live;
}

void Coordinator::announce_placement() {
  const size_t count = placement_.ports.size();
  placement_.hosts.clear();
  placement_.nodes.clear();
  for (size_t rank = 0; rank < count; ++rank) {
    placement_.hosts.push_back(agents_.nodes()[posts_[rank].node].address);
    placement_.nodes.push_back(agents_.nodes()[posts_[rank].node].name);
  }
  for (const int node : live_nodes()) {
    placement_.interface = agents_.nodes()[node].interface;
    agents_.tell(node, {{"is", "place"}, {"attempt", attempt_}, {"placement", placement_}});
  }
}

void Coordinator::begin_attempt(int attempt, const ClusterLayout& ports) {
  const std::vector<int> live = live_nodes();
  if (live.empty()) throw Error("every node has been lost");
  attempt_ = attempt;
  placement_ = {.ports = ports.ports, .master_port = ports.master_port};
  const size_t count = ports.tasks.size();
  for (size_t rank = 0; rank < count; ++rank)
    posts_[rank].node = live[rank * std::min(live.size(), count) / count];
  announce_placement();
  barriers_.emplace(ports.tasks, [this](std::optional<int> rank, const std::string& bytes) {
    agents_.tell(rank ? posts_[*rank].node : every_node, {{"is", "met"}, {"rank", rank}, {"answer", bytes}});
  });
}

void Coordinator::launch(TaskRun& run, Start start) {
  Post& post = posts_[run.info.rank];
  if (agents_.nodes()[post.node].is_lost) {
    const std::vector<int> live = live_nodes();
    if (live.empty()) throw Error("every node has been lost");
    post.node = live[run.info.rank % live.size()];
    announce_placement();
  }
  post = {.node = post.node, .launched = Clock::now(), .is_occupied = true, .log = std::move(start.log)};
  if (barriers_) barriers_->on_started(run.info.rank, run.who.number);
  agents_.tell(post.node, {{"is", "launch"},
                           {"rank", run.info.rank},
                           {"attempt", run.who.number},
                           {"may_resume", start.may_resume}});
}

void Coordinator::order(const char* what, const TaskRun& run) {
  if (has_processes(run))
    agents_.tell(posts_[run.info.rank].node, {{"is", what}, {"ranks", {run.info.rank}}});
}

bool Coordinator::has_processes(const TaskRun& run) const {
  return runs_[run.info.rank] == &run && posts_[run.info.rank].is_occupied;
}

void Coordinator::add(const Fault& fault) {
  agents_.tell(every_node, {{"is", "fault"}, {"fault", as_agents_see_it(fault, job_)}});
}

// The Supervisor must not hear of an end while it is in the middle of a decision.
void Coordinator::when_free(std::function<void()> action) {
  if (answers_ == nullptr && put_off_.empty()) return action();
  put_off_.push_back(std::move(action));
  catching_up_ = loop_.after(Duration::zero(), [this] { catch_up(); });
}

void Coordinator::catch_up() {
  while (!put_off_.empty()) {
    const std::function<void()> action = std::move(put_off_.front());
    put_off_.pop_front();
    action();
  }
}

std::map<int, Json> Coordinator::ask_all(const Json& question) {
  std::map<int, Json> answers;
  answers_ = &answers;
  agents_.tell(every_node, question);
  const auto missing = [&] {
    int node = 0;
    while (node < job_.nodes && (agents_.nodes()[node].is_lost || answers.contains(node))) ++node;
    return node;
  };
  const bool is_whole =
      agents_.wait_until([&] { return missing() == job_.nodes; }, time_to_answer + 2 * job_.grace);
  answers_ = nullptr;
  if (!is_whole) throw Error(fmt::format("the agent on {} does not answer", agents_.nodes()[missing()].name));
  listener_.on_loop_stall();
  return answers;
}

void Coordinator::finalize(const std::vector<TaskRun*>& ended) {
  std::vector<int> ranks;
  ranks.reserve(ended.size());
  for (const TaskRun* run : ended) ranks.push_back(run->info.rank);
  ask_all({{"is", "see-off"}, {"ranks", ranks}});
}

Stalled Coordinator::inspect() {
  std::map<Attempt, StalledTask> seen;
  for (const auto& [node, answer] : ask_all({{"is", "stacks"}})) {
    for (StalledTask& task : event_in<Stalled>(answer).tasks) seen[task.who] = std::move(task);
  }
  Stalled stall;
  for (const TaskRun* run : runs_) {
    if (run->exit && !run->exit->succeeded()) stall.missing.push_back(run->info.name);
    if (run->exit && run->exit->succeeded() && !run->info.service) stall.finished.push_back(run->info.name);
    if (!run->is_running()) continue;
    StalledTask& task = stall.tasks.emplace_back(std::move(seen[run->who]));
    task.who = run->who;
    task.last_step = last_step_of(*run, runs_);
    task.waits_at = barriers_ ? barriers_->awaited_by(run->info.rank) : "";
  }
  return stall;
}

void Coordinator::close() {
  ask_all({{"is", "close"}});
  catch_up();
}

}  // namespace derail
