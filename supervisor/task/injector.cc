#include "derail/supervisor/task/injector.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

// How long a fault's other targets get to reach it after the first has died, and a victim to die.
constexpr Duration leeway = std::chrono::seconds(1);

const char* const unwatched =
    "the job's files are not watched; that takes tracing, and a disk fault or a `file` trigger in the "
    "scenario";
const char* const not_separate =
    "the tasks share one network; that takes a network fault or `network: separate` in the scenario";

}  // namespace

Injector::Injector(const Job& job, const Workspace& workspace, const RunOptions& options,
                   const TaskRun::Tools& tools, const CurrentRuns& runs, std::function<void()> on_fired)
    : job_(job),
      workspace_(workspace),
      tools_(tools),
      runs_(runs),
      on_fired_(std::move(on_fired)),
      schedule_(job.faults, all_tasks_of(job), options.stepping_tasks),
      is_on_a_node_(options.coordinator >= 0) {}

void Injector::task_starting(TaskRun& run) {
  schedule_.task_started(run.info.rank, run.who.number);
  run.set_points_watched(schedule_.watches_points_of(run.info.rank));
  // What is due at once on the disk must not race with the task's use of it.
  for (const Firing& firing : schedule_.timed(run.info.rank)) {
    const bool is_immediate = schedule_.fault(firing.fault).when.after == Duration::zero();
    if (is_immediate && schedule_.kind(firing.fault).effect >= Effect::damage) fire({firing});
  }
}

void Injector::task_began(TaskRun& run) {
  for (const Firing& firing : schedule_.timed(run.info.rank)) {
    const Duration after = schedule_.fault(firing.fault).when.after.value_or(Duration::zero());
    if (after == Duration::zero() && schedule_.kind(firing.fault).effect >= Effect::damage) continue;
    run.after(after, [this, firing] { fire({firing}); });
  }
}

void Injector::add(const Fault& fault) {
  if (!rank_in(fault.target) && std::none_of(runs_.begin(), runs_.end(), [&](const TaskRun* run) {
        return is_named_by(run->info, fault.target);
      })) {
    throw InputError("there is no task or role '" + fault.target + "'");
  }
  if (fault.when.file && !are_files_watched_) throw InputError(unwatched);
  if (is_network_fault(fault) && network_ == nullptr) throw InputError(not_separate);
  const size_t index = schedule_.add_fault(fault);
  if (tools_.remote != nullptr) tools_.remote->add(fault);
  tools_.recorder.record(FaultAdded{static_cast<int>(index), describe(fault)});
  for (TaskRun* run : runs_) {
    run->set_points_watched(schedule_.watches_points_of(run->info.rank));
    for (const Firing& firing : schedule_.timed(run->info.rank)) {
      if (firing.fault != index || !run->has_begun) continue;
      const Duration after = fault.when.after.value_or(Duration::zero());
      after == Duration::zero() ? fire({firing}) : run->after(after, [this, firing] { fire({firing}); });
    }
  }
}

void Injector::fire(const std::vector<Firing>& due) {
  for (const Firing& firing : due) {
    const bool is_for_an_agent =
        tools_.remote != nullptr && schedule_.kind(firing.fault).effect != Effect::damage;
    if (is_for_an_agent || !schedule_.claim(firing)) continue;
    TaskRun& run = *runs_[firing.rank];
    const Duration delay = schedule_.fault(firing.fault).when.delay;
    const auto strike_now = [this, index = firing.fault, &run] {
      if (!schedule_.kind(index).strikes_every_task) return strike(index, run);
      for (TaskRun* other : runs_) {
        if (!other->is_running()) continue;
        strike(index, *other);
        schedule_.task_ending(other->info.rank);
      }
    };
    if (delay == Duration::zero()) {
      strike_now();
    } else if (schedule_.kind(firing.fault).effect == Effect::damage) {
      delayed_damage_.push_back(tools_.loop.after(delay, strike_now));
    } else {
      run.after(delay, strike_now);
    }
    run.set_points_watched(schedule_.watches_points_of(firing.rank));
  }
}

void Injector::mark_victim(const Fault& fault, const FaultKind& kind, TaskRun& run, pid_t victim) {
  run.was_hit = true;
  run.wants_relaunch = run.wants_relaunch || job_.relaunch.value_or(kind.relaunches);
  if (kind.effect == Effect::stall || kind.effect == Effect::refusal) return;
  const Clock::time_point now = Clock::now();
  for (TaskRun* other : runs_) {
    if (is_named_by(other->info, fault.target))
      other->spared_until = std::max(other->spared_until, now + leeway);
  }
  run.spared_until = now + leeway + fault.grace.value_or(job_.grace);
  // A dying task must not use up a fault that is meant for its next attempt. But a wrapper may start the
  // workload again by itself, and then the task goes on.
  if (kind.effect == Effect::fatal && victim == run.pid) schedule_.task_ending(run.info.rank);
}

void Injector::note_fired_elsewhere(const FaultFired& fired, TaskRun& run) {
  const size_t index = fired.fault;
  schedule_.note_fired({index, static_cast<size_t>(run.info.rank)});
  if (fired.effect == Effect::stall) run.stalls.insert(fired.fault);
  if (fired.effect == Effect::refusal) run.disk_faults.emplace_back();
  if (fired.effect < Effect::delay && fired.effect != Effect::damage)
    mark_victim(schedule_.fault(index), schedule_.kind(index), run, fired.pid);
  on_fired_();
}

FaultContext Injector::site_for(size_t index, TaskRun& run) {
  const int number = static_cast<int>(index);
  FaultContext site{schedule_.kind(index).effect != Effect::damage ? &run : nullptr,
                    workspace_.folder(),
                    workspace_.matches(job_.checkpoints),
                    job_.grace,
                    job_.seed.value_or(0) + index,
                    [number, &run] { run.note_healed(number); }};
  site.workspace_created = workspace_.created();
  site.trouble_disk = [this, number, &run](DiskFault trouble) {
    if (!are_files_watched_ || !tools_.tracer.is_tracing()) throw Error(unwatched);
    trouble.number = number;
    run.disk_faults.push_back(std::move(trouble));
  };
  site.cut_power = [this](const Fault& fault) {
    const auto is_power_loss = [&](const Fault& planned) { return planned.kind == fault.kind; };
    if (!tools_.tracer.is_tracing() || std::none_of(job_.faults.begin(), job_.faults.end(), is_power_loss))
      throw Error("a power loss takes tracing, and has to be in the scenario from the start");
    power_loss_ = fault;
  };
  site.spoil_buffer = [this, number, &run](BufferFault harm) {
    if (rank_under_launcher(schedule_.fault(number), run) != nullptr)
      throw Error("the buffers of ranks under one launcher cannot be told apart; make each rank a task");

    harm.number = number;
    run.spoil_buffer(std::move(harm));
  };
  site.trouble_network = [this, number, &run](const NetworkFault& trouble) {
    if (network_ == nullptr) throw Error(not_separate);
    if (rank_under_launcher(schedule_.fault(number), run) != nullptr)
      throw Error("ranks under one launcher share a network; make each rank a task");
    network_->trouble(number, schedule_.fault(number), trouble, run);
  };
  site.lose_node = [this] {
    if (!is_on_a_node_) throw Error("to lose a node, the job has to run with --nodes");
    has_lost_the_node_ = true;
  };
  return site;
}

// Null unless the target is a rank that a launcher within the task has given out.
RankVictim* Injector::rank_under_launcher(const Fault& fault, TaskRun& run) {
  const std::optional<int> rank = rank_in(fault.target);
  if (!rank) return nullptr;
  if (const pid_t process = RankVictim::find(tools_.tracer, run.tree, *rank))
    return &ranks_.emplace_back(run, tools_.tracer, process);
  const std::vector<pid_t> members = tools_.tracer.members(run.tree);
  const bool has_launcher = std::any_of(members.begin(), members.end(),
                                        [&](pid_t pid) { return tools_.tracer.own_rank(pid).has_value(); });
  if (has_launcher || run.info.rank != rank) throw Error("no process had " + fault.target + " just then");
  return nullptr;
}

void Injector::strike(size_t index, TaskRun& run) {
  const Fault& fault = schedule_.fault(index);
  const FaultKind& kind = schedule_.kind(index);
  const int number = static_cast<int>(index);
  const bool harms_task = kind.effect != Effect::damage;
  try {
    const Clock::time_point when = Clock::now();
    FaultContext site = site_for(index, run);
    RankVictim* rank =
        kind.effect < Effect::damage && !kind.strikes_every_task ? rank_under_launcher(fault, run) : nullptr;
    if (rank != nullptr) site.victim = rank;
    const pid_t workload = rank != nullptr ? rank->process() : run.workload();
    const proc::Status before = proc::status(workload).value_or(proc::Status{});
    const std::string program = proc::program(workload);
    const FaultResult result = kind.fire(fault, site);
    const int signal = result.signal;
    const bool is_ignored =
        kind.effect == Effect::notice && signal != 0 &&
        (before.ignores(signal) || (is_harmless_signal(signal) && !before.catches(signal)));
    tools_.recorder.record(FaultFired{number, kind.name, harms_task ? run.who : Attempt{}, kind.effect,
                                      result.signal, last_step_of(run, runs_), result.detail, workload,
                                      result.inescapable || kind.effect == Effect::fatal, is_ignored,
                                      rank != nullptr ? rank_in(fault.target) : std::nullopt, result.file},
                           when);
    if (kind.effect == Effect::stall) run.stalls.insert(number);
    if (kind.effect == Effect::fatal) run.note_fatal_fault(workload, program);
    if (harms_task && kind.effect < Effect::delay) mark_victim(fault, kind, run, workload);
  } catch (const Error& error) {
    tools_.recorder.record(FaultMisfired{number, error.what()});
    return;
  }
  on_fired_();
}

}  // namespace derail
