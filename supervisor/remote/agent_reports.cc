// What the coordinator makes of its agents' messages.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/supervisor/remote/remote_executor.h"

namespace derail {
namespace {

template <typename... Kinds>
bool is_one_of(const EventData& data) {
  return (std::holds_alternative<Kinds>(data) || ...);
}

}  // namespace

void RemoteExecutor::on_message(int node, from_agent::Message& message) {
  if (auto* recorded = std::get_if<from_agent::Recorded>(&message)) {
    on_event(node, std::move(*recorded));
  } else if (const auto* line = std::get_if<from_agent::Line>(&message)) {
    on_line(*line);
  } else if (const auto* progress = std::get_if<from_agent::Progress>(&message)) {
    listener_.on_progress(progress->is_step);
  } else if (const auto* arrived = std::get_if<from_agent::MemberArrived>(&message)) {
    barriers_->on_message(arrived->bytes);
  } else if (const auto* member = std::get_if<from_agent::MemberChanged>(&message)) {
    member->fate ? barriers_->on_ended(member->rank, *member->fate) : barriers_->on_back(member->rank);
  } else if (const auto* empty = std::get_if<from_agent::ProcessesGone>(&message)) {
    when_not_asking([this, task = *empty] {
      if (runs_.at(task.rank)->who.number == task.attempt) assignments_[task.rank].has_processes = false;
    });
  } else if (auto* answer = std::get_if<from_agent::Answer>(&message)) {
    if (answers_) (*answers_)[node] = std::move(*answer);
  } else if (const auto* closed = std::get_if<from_agent::Closed>(&message)) {
    were_all_traced_ = were_all_traced_ && closed->was_traced;
    closed_nodes_.insert(node);
    if (answers_) answers_->try_emplace(node);
  }
}

void RemoteExecutor::pass_on(const std::vector<Firing>& due, const TaskState& reporter) {
  for (const Firing& firing : due) {
    const int node = assignments_[firing.rank].node;
    if (faults_.schedule().kind(firing.fault).effect == Effect::damage) {
      faults_.fire({firing});
    } else if (node != assignments_[reporter.info.rank].node) {
      agents_->tell(node, to_agent::Fire{firing});
    }
  }
}

void RemoteExecutor::on_line(const from_agent::Line& line) {
  const TaskState& run = run_of(line.prefix.substr(1, line.prefix.find(']') - 1));
  recorder_.echo(line.prefix, line.text);
  append_to_log(assignments_[run.info.rank].log, line.text + '\n', recorder_);
  if (run.is_running()) pass_on(faults_.schedule().on_line(run.info.rank, line.text), run);
}

void RemoteExecutor::on_fault(const FaultFired& fired, int node) {
  // A fault that damages a file names no task, and an agent fires it only for its first target.
  const std::string& target =
      fired.who.task.empty() ? faults_.schedule().fault(fired.fault).target : fired.who.task;
  const auto named =
      std::ranges::find_if(runs_, [&](const TaskState* one) { return is_named_by(one->info, target); });
  if (named == runs_.end()) return;
  TaskState& run = **named;
  faults_.note_fired_elsewhere(fired, run);
  if (type_of(fired.kind) == FaultType::node_loss) assignments_[run.info.rank].has_lost_its_node = true;
  // Should the task move to another node, the fault must not fire there again.
  const Firing firing{static_cast<size_t>(fired.fault), static_cast<size_t>(run.info.rank)};
  for (const int other : live_nodes()) {
    if (other != node) agents_->tell(other, to_agent::Fire{.firing = firing, .is_done = true});
  }
}

void RemoteExecutor::on_exit(TaskState& run, const TaskExited& exited, Duration time) {
  if (!run.is_running()) return;
  run.note_end(exited);
  ++changes_;
  faults_.schedule().task_ending(run.info.rank);
  barriers_->on_ended(run.info.rank, describe(exited.status));
  recorder_.record(exited, recorder_.start() + time);
  listener_.on_exit(run);
}

void RemoteExecutor::on_event(int node, from_agent::Recorded recorded) {
  const AgentRegistry::Node& sender = agents_->nodes()[node];
  const Duration shift = recorder_.since_start(sender.when(recorded.event.time)) - recorded.event.time;
  Event event = shifted(std::move(recorded.event), shift);
  EventData& data = event.data;
  if (is_one_of<StopRequested, FaultAdded>(data)) return;  // Those are recorded here first.
  if (const auto* exited = std::get_if<TaskExited>(&data)) {
    TaskState& run = run_of(exited->who.task);
    if (run.is_running()) run.has_lost_its_workload = recorded.has_lost_its_workload;
    return when_not_asking([this, &run, copy = *exited, time = event.time] { on_exit(run, copy, time); });
  }
  auto* started = std::get_if<TaskStarted>(&data);
  if (started != nullptr) {
    started->node = sender.name;
    event.time =
        std::max(event.time, recorder_.since_start(assignments_[ranks_.at(started->who.task)].launched));
  }
  recorder_.record(data, recorder_.start() + event.time);

  has_seen_a_save_ = has_seen_a_save_ || is_one_of<Saved, CheckpointsWritten>(data);
  if (is_one_of<Crashed>(data)) listener_.on_loop_stall();
  if (started != nullptr) {
    TaskState& run = run_of(started->who.task);
    run.pid = started->pid;
    faults_.task_began(run);
  } else if (const auto* step = std::get_if<StepReported>(&data)) {
    TaskState& run = run_of(step->who.task);
    run.last_step = step->step;
    if (recorded.is_linked) faults_.schedule().task_linked(run.info.rank);
    pass_on(faults_.schedule().on_step(run.info.rank, step->step), run);
  } else if (const auto* epoch = std::get_if<EpochReported>(&data)) {
    const TaskState& run = run_of(epoch->who.task);
    pass_on(faults_.schedule().on_epoch(run.info.rank, epoch->epoch), run);
  } else if (const auto* fired = std::get_if<FaultFired>(&data)) {
    on_fault(*fired, node);
  } else if (const auto* healed = std::get_if<FaultHealed>(&data)) {
    run_of(healed->who.task).stalls.erase(healed->fault);
  }
}

void RemoteExecutor::on_lost(int node) {
  const AgentRegistry::Node& lost = agents_->nodes()[node];
  if (closed_nodes_.contains(node)) return;
  CurrentRuns victims;
  bool was_injected = false;
  for (TaskState* run : runs_) {
    Assignment& assigned = assignments_[run->info.rank];
    if (assigned.node != node || !run->is_started) continue;
    assigned.has_processes = false;
    was_injected = was_injected || assigned.has_lost_its_node;
    if (run->is_running()) victims.push_back(run);
  }
  recorder_.record(NodeLost{lost.name, was_injected});
  if (!was_injected)
    recorder_.record(
        Limitation{fmt::format("the node {} was lost, and not through an injected fault", lost.name)});
  for (TaskState* run : victims) {
    const Assignment& assigned = assignments_[run->info.rank];
    // Its peers may have noticed long before derail did.
    const Clock::time_point since = std::max(lost.last_heard, assigned.launched);
    if (!run->has_begun) recorder_.record(TaskStarted{run->who, 0, lost.name}, assigned.launched);
    if (!assigned.has_lost_its_node) {
      recorder_.record(FaultFired{-1, "node-loss", run->who, Effect::fatal, SIGKILL,
                                  last_step_of(*run, runs_), "by itself", run->pid, true},
                       since);
    }
    run->was_hit = true;
    on_exit(*run, {run->who, {0, SIGKILL}, recorder_.since_start(since)},
            recorder_.since_start(Clock::now()));
  }
}

}  // namespace derail
