#include "derail/supervisor/task/fault_dispatcher.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/supervisor/sandbox/node_files.h"

namespace derail {
namespace {

// How long a fault's other targets get to reach it after the first has died, and a victim to die.
constexpr Duration fault_leeway = std::chrono::seconds(1);

}  // namespace

FaultDispatcher::FaultDispatcher(const Job& job, const Workspace& workspace, const RecordingOptions& options,
                                 EventLoop& loop, Recorder& recorder, const CurrentRuns& runs,
                                 std::function<void()> on_fired)
    : job_(job),
      schedule_(job.faults, all_tasks_of(job), options.stepping_tasks),
      workspace_(workspace),
      loop_(loop),
      recorder_(recorder),
      runs_(runs),
      on_fired_(std::move(on_fired)) {}

void FaultDispatcher::require_watched_files(bool are_watched) {
  if (are_watched) return;
  throw InputError(
      "the job's files are not watched; that takes tracing, and a disk fault or a `file` trigger in the "
      "scenario");
}

void FaultDispatcher::require_separate_networks() const {
  if (has_separate_networks(job_)) return;
  throw InputError(
      "the tasks share one network; that takes a network fault or `network: separate` in the scenario");
}

// What is due at once on the disk must not race with the task's use of it.
bool FaultDispatcher::precedes_the_task(const Firing& firing) const {
  return schedule_.fault(firing.fault).when.after == Duration::zero() &&
         schedule_.kind(firing.fault).effect >= Effect::damage;
}

void FaultDispatcher::fire_later(const Firing& firing) {
  runs_[firing.rank]->set_timer(loop_, *schedule_.fault(firing.fault).when.after,
                                [this, firing] { fire({firing}); });
}

void FaultDispatcher::task_starting(TaskState& run) {
  schedule_.task_started(run.info.rank, run.who.number);
  on_schedule_changed(run);
  for (const Firing& firing : schedule_.timed(run.info.rank)) {
    if (precedes_the_task(firing)) fire({firing});
  }
}

void FaultDispatcher::task_began(TaskState& run) {
  run.has_begun = true;
  for (const Firing& firing : schedule_.timed(run.info.rank)) {
    if (!precedes_the_task(firing)) fire_later(firing);
  }
}

void FaultDispatcher::pass_restart_point(const CurrentRuns& ended) {
  for (const TaskState* run : ended) fire(schedule_.on_point(run->info.rank, restart_point));
}

void FaultDispatcher::add(const Fault& fault) {
  const auto is_target = [&](const TaskState* run) { return is_named_by(run->info, fault.target); };
  if (!rank_in(fault.target) && std::ranges::none_of(runs_, is_target))
    throw InputError("there is no task or role '" + fault.target + "'");
  if (fault.when.file) require_watched_files(are_files_watched_);
  if (is_network_fault(fault)) require_separate_networks();
  const size_t index = schedule_.add_fault(fault);
  recorder_.record(FaultAdded{static_cast<int>(index), describe(fault)});
  for (TaskState* run : runs_) {
    on_schedule_changed(*run);
    for (const Firing& firing : schedule_.timed(run->info.rank)) {
      if (firing.fault != index || !run->has_begun) continue;
      schedule_.fault(index).when.after == Duration::zero() ? fire({firing}) : fire_later(firing);
    }
  }
}

void FaultDispatcher::fire(const std::vector<Firing>& due) {
  for (const Firing& firing : due) {
    if (!can_fire(schedule_.kind(firing.fault)) || !schedule_.claim(firing)) continue;
    TaskState& run = *runs_[firing.rank];
    const Duration delay = schedule_.fault(firing.fault).when.delay;
    const auto action = [this, index = firing.fault, &run] {
      if (!schedule_.kind(index).hits_every_task) return fire_now(index, run);
      for (TaskState* other : runs_) {
        if (!other->is_running()) continue;
        fire_now(index, *other);
        schedule_.task_ending(other->info.rank);
      }
    };
    if (delay == Duration::zero()) {
      action();
    } else if (schedule_.kind(firing.fault).effect == Effect::damage) {
      delayed_damage_.push_back(loop_.after(delay, action));
    } else {
      run.set_timer(loop_, delay, action);
    }
    on_schedule_changed(run);
  }
}

void FaultDispatcher::fire_now(size_t index, TaskState& run) {
  if (const std::optional<Duration> wait = time_to_wait(index, run))
    return run.set_timer(loop_, *wait, [this, index, &run] { fire_now(index, run); });
  const Clock::time_point when = Clock::now();
  FaultFired fired;
  try {
    fired = fire_at(index, run);
  } catch (const Error& error) {
    return recorder_.record(FaultMisfired{static_cast<int>(index), error.what()});
  }
  recorder_.record(fired, when);
  note_effect(fired, run);
}

FaultContext FaultDispatcher::context_for(size_t index) const {
  FaultContext context;
  context.folder = workspace_.folder();
  context.checkpoints = workspace_.matches(job_.checkpoints);
  context.grace = job_.grace;
  context.seed = job_.seed.value_or(0) + index;
  context.workspace_created = workspace_.created();
  context.move_disks = [this](const auto& destination) { move_node_files(job_, workspace_, destination); };
  return context;
}

FaultFired FaultDispatcher::apply(size_t index, const TaskState& run, const FaultContext& context) const {
  const FaultKind& kind = schedule_.kind(index);
  const FaultResult result = kind.fire(schedule_.fault(index), context);
  return {.fault = static_cast<int>(index),
          .kind = kind.name,
          .who = kind.effect != Effect::damage ? run.who : Attempt{},
          .effect = kind.effect,
          .signal = result.signal,
          .step = last_step_of(run, runs_),
          .detail = result.detail,
          .inescapable = result.inescapable || kind.effect == Effect::fatal,
          .file = result.file,
          .grace = result.grace,
          .is_lasting = kind.effect == Effect::refusal &&
                        schedule_.fault(index).lasts >= job_.hang_timeout.value_or(std::chrono::minutes(1))};
}

void FaultDispatcher::note_fired_elsewhere(const FaultFired& fired, TaskState& run) {
  schedule_.note_fired({static_cast<size_t>(fired.fault), static_cast<size_t>(run.info.rank)});
  if (fired.effect == Effect::refusal) run.has_disk_fault = true;
  note_effect(fired, run);
}

void FaultDispatcher::note_effect(const FaultFired& fired, TaskState& run) {
  const Fault& fault = schedule_.fault(fired.fault);
  const bool may_end_it = fired.effect == Effect::fatal || fired.effect == Effect::notice;
  if (may_end_it || fired.effect == Effect::stall || fired.effect == Effect::refusal) {
    run.was_hit = true;
    run.wants_relaunch = run.wants_relaunch || job_.relaunch.value_or(schedule_.kind(fired.fault).relaunches);
  }
  if (fired.effect == Effect::stall) run.stalls.insert(fired.fault);
  if (may_end_it) {
    const Clock::time_point soon = Clock::now() + fault_leeway;
    for (TaskState* other : runs_) {
      if (is_named_by(other->info, fault.target))
        other->fault_lasts_until = std::max(other->fault_lasts_until, soon);
    }
    run.fault_lasts_until = soon + fault.grace.value_or(job_.grace);
  }
  // A dying task must not use up a fault that is meant for its next attempt. But a wrapper may start the
  // workload again by itself, and then the task goes on.
  if (fired.effect == Effect::fatal && fired.pid == run.pid) schedule_.task_ending(run.info.rank);
  on_fired_();
}

}  // namespace derail
