// What the coordinator makes of its agents' messages.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/inject/kinds.h"
#include "derail/supervisor/remote/coordinator.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {
namespace {

template <typename... Kinds>
bool is_one_of(const EventData& data) {
  return (std::holds_alternative<Kinds>(data) || ...);
}

}  // namespace

void Coordinator::on_message(int node, const Json& message) {
  const auto& what = message.at("is").get_ref<const std::string&>();
  if (what == "event") {
    on_event(node, message);
  } else if (what == "line") {
    on_line(message.at("prefix"), message.at("text"));
  } else if (what == "arrival" && barriers_) {
    barriers_->on_message(message.at("bytes").get_ref<const std::string&>());
  } else if (what == "gone" && barriers_) {
    barriers_->on_ended(message.at("rank"), message.at("fate"));
  } else if (what == "back" && barriers_) {
    barriers_->on_back(message.at("rank"));
  } else if (what == "progress") {
    listener_.on_progress(message.at("is_step"));
  } else if (what == "vacated") {
    when_free([this, rank = message.at("rank").get<size_t>(), attempt = message.at("attempt").get<int>()] {
      if (runs_.at(rank)->who.number == attempt) posts_[rank].is_occupied = false;
    });
  } else if (what == "answer" && answers_ != nullptr) {
    (*answers_)[node] = message.at("content");
  }
}

void Coordinator::pass_on(const std::vector<Firing>& due, const TaskRun& reporter) {
  for (const Firing& firing : due) {
    const int node = posts_[firing.rank].node;
    if (injector_.schedule().kind(firing.fault).effect == Effect::damage) {
      injector_.fire({firing});
    } else if (node != posts_[reporter.info.rank].node) {
      agents_.tell(node, {{"is", "fire"}, {"fault", firing.fault}, {"rank", firing.rank}});
    }
  }
}

void Coordinator::on_line(const std::string& prefix, const std::string& text) {
  const TaskRun& run = run_of(prefix.substr(1, prefix.find(']') - 1));
  recorder_.echo(prefix, text);
  try {
    if (const ScopedFd& log = posts_[run.info.rank].log) write_all(log.get(), text + '\n', "a task's log");
  } catch (const SystemError& error) {
    recorder_.record(Limitation{error.what()});
    posts_[run.info.rank].log.reset();
  }
  if (run.is_running()) pass_on(injector_.schedule().on_line(run.info.rank, text), run);
}

void Coordinator::on_fault(const FaultFired& fired, int node) {
  // A fault that damages a file names no task, and an agent fires it only for its first target.
  const std::string& target =
      fired.who.task.empty() ? injector_.schedule().fault(fired.fault).target : fired.who.task;
  const auto named = std::find_if(runs_.begin(), runs_.end(),
                                  [&](const TaskRun* one) { return is_named_by(one->info, target); });
  if (named == runs_.end()) return;
  TaskRun& run = **named;
  injector_.note_fired_elsewhere(fired, run);
  if (type_of(fired.kind) == FaultType::node_loss) posts_[run.info.rank].has_lost_its_node = true;
  // Should the task move to another node, the fault must not fire there again.
  for (const int other : live_nodes()) {
    if (other != node)
      agents_.tell(other, {{"is", "fired"}, {"fault", fired.fault}, {"rank", run.info.rank}});
  }
}

void Coordinator::on_exit(TaskRun& run, Event event, bool hides_a_death) {
  const ExitStatus status = std::get<TaskExited>(event.data).status;
  if (!run.is_running()) return;
  run.note_remote_exit(status, hides_a_death);
  injector_.schedule().task_ending(run.info.rank);
  if (barriers_) barriers_->on_ended(run.info.rank, describe(status));
  recorder_.record(std::move(event.data), recorder_.start() + event.time);
  listener_.on_exit(run);
}

void Coordinator::on_event(int node, const Json& message) {
  const AgentRegistry::Node& sender = agents_.nodes()[node];
  Event event = decode_event(message.at("event").get_ref<const std::string&>());
  const Duration shift = recorder_.since_start(sender.when(event.time)) - event.time;
  event = shifted(std::move(event), shift);
  EventData& data = event.data;
  if (const auto* end = std::get_if<JobEnded>(&data)) {
    is_tracing_ = is_tracing_ && end->watched_shared_memory;
    closed_.insert(node);
    if (answers_ != nullptr) (*answers_)[node] = {};
  }
  if (is_one_of<JobStarted, StopRequested, FaultAdded, JobEnded>(data)) return;
  if (const auto* exit = std::get_if<TaskExited>(&data)) {
    return when_free([this, run = &run_of(exit->who.task), event,
                      hides = message.at("hides_a_death").get<bool>()] { on_exit(*run, event, hides); });
  }
  auto* start = std::get_if<TaskStarted>(&data);
  if (start != nullptr) {
    start->node = sender.name;
    event.time = std::max(event.time, recorder_.since_start(posts_[ranks_.at(start->who.task)].launched));
  }
  recorder_.record(data, recorder_.start() + event.time);

  has_seen_a_save_ = has_seen_a_save_ || is_one_of<Saved, CheckpointsWritten>(data);
  if (is_one_of<Crashed>(data)) listener_.on_loop_stall();
  if (start != nullptr) {
    TaskRun& run = run_of(start->who.task);
    run.pid = start->pid;
    posts_[run.info.rank].has_started = true;
    injector_.task_began(run);
  } else if (const auto* step = std::get_if<StepReported>(&data)) {
    TaskRun& run = run_of(step->who.task);
    run.last_step = step->step;
    if (message.at("is_linked").get<bool>()) injector_.schedule().task_linked(run.info.rank);
    pass_on(injector_.schedule().on_step(run.info.rank, step->step), run);
  } else if (const auto* epoch = std::get_if<EpochReported>(&data)) {
    const TaskRun& run = run_of(epoch->who.task);
    pass_on(injector_.schedule().on_epoch(run.info.rank, epoch->epoch), run);
  } else if (const auto* fired = std::get_if<FaultFired>(&data)) {
    on_fault(*fired, node);
  } else if (const auto* healed = std::get_if<FaultHealed>(&data)) {
    run_of(healed->who.task).stalls.erase(healed->fault);
  }
}

void Coordinator::on_lost(int node) {
  const AgentRegistry::Node& lost = agents_.nodes()[node];
  if (closed_.contains(node)) return;
  std::vector<TaskRun*> victims;
  bool was_injected = false;
  for (TaskRun* run : runs_) {
    Post& post = posts_[run->info.rank];
    if (post.node != node || run->who.number < 0) continue;
    post.is_occupied = false;
    was_injected = was_injected || post.has_lost_its_node;
    if (run->is_running()) victims.push_back(run);
  }
  recorder_.record(NodeLost{lost.name, was_injected});
  if (!was_injected)
    recorder_.record(
        Limitation{fmt::format("the node {} was lost, and no fault of the scenario's did that", lost.name)});
  for (TaskRun* run : victims) {
    Post& post = posts_[run->info.rank];
    // Its peers may have noticed long before derail did.
    const Clock::time_point since = std::max(lost.last_heard, post.launched);
    if (!post.has_started) recorder_.record(TaskStarted{run->who, 0, lost.name}, post.launched);
    if (!post.has_lost_its_node) {
      recorder_.record(FaultFired{-1, "node-loss", run->who, Effect::fatal, SIGKILL,
                                  last_step_of(*run, runs_), "by itself", run->pid, true},
                       since);
    }
    run->was_hit = true;
    on_exit(*run,
            {recorder_.since_start(Clock::now()),
             TaskExited{run->who, {0, SIGKILL}, recorder_.since_start(since)}},
            false);
  }
}

}  // namespace derail
