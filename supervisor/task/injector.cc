#include "derail/supervisor/task/injector.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/proc.h"

namespace derail {

namespace {

constexpr Duration between_looks_for_a_loader = std::chrono::milliseconds(2);

}  // namespace

Injector::Injector(const Job& job, const Workspace& workspace, const RecordingOptions& options,
                   const TaskRun::Tools& tools, const CurrentRuns& runs, const Executor::Listener& listener)
    : FaultDispatcher(job, workspace, options, tools.loop, tools.recorder, runs,
                      [&listener] { listener.on_fault(); }),
      tracer_(tools.tracer),
      listener_(listener),
      lose_node_([] { throw Error("to lose a node, the job has to run with --nodes"); }) {}

void Injector::on_schedule_changed(TaskState& run) {
  TaskRun::of(run).set_points_watched(schedule_.watches_points_of(run.info.rank));
}

FaultContext Injector::context_with_task(size_t index, TaskRun& run) {
  const int number = static_cast<int>(index);
  FaultContext context = context_for(index);
  if (schedule_.kind(index).effect != Effect::damage) context.victim = &run;
  context.report_healed = [number, &run] { run.note_healed(number); };
  context.add_disk_fault = [this, number, &run](DiskFault fault) {
    require_watched_files(are_files_watched_ && tracer_.is_tracing());
    fault.number = number;
    run.disk_faults.push_back(std::move(fault));
    run.has_disk_fault = true;
  };
  context.cut_power = [this](const Fault& fault) {
    const auto is_power_loss = [&](const Fault& planned) { return planned.kind == fault.kind; };
    if (!tracer_.is_tracing() || std::ranges::none_of(job_.faults, is_power_loss))
      throw Error("a power loss takes tracing, and has to be in the scenario from the start");
    if (!power_loss_ && before_power_loss_) before_power_loss_();
    power_loss_ = fault;
  };
  context.add_buffer_fault = [this, number, &run](BufferFault fault) {
    fault.rank = rank_under_launcher(schedule_.fault(number), run);
    fault.number = number;
    run.add_buffer_fault(std::move(fault));
  };
  context.add_network_fault = [this, number, &run](const NetworkFault& fault) {
    require_separate_networks();
    if (rank_under_launcher(schedule_.fault(number), run))
      throw Error("ranks under one launcher share a network; make each rank a task");
    network_->add_fault(number, schedule_.fault(number), fault, run.info, run.who);
  };
  context.lose_node = lose_node_;
  context.task = &run;
  context.look_before_kill = [this](int signal) {
    if (listener_.on_kill_near) listener_.on_kill_near(signal);
  };
  context.abandon = [this, &run](Duration lasts, bool pauses) {
    if (!overlapped_.contains(run.who.number) && std::ssize(overlapped_) >= std::max(1, job_.max_restarts))
      throw Error("`max_restarts` was used up");
    overlapped_.insert(run.who.number);
    run.overlap = {lasts, pauses};
    if (pauses) tracer_.signal(run.tree, SIGSTOP);
  };
  return context;
}

// Nothing unless the target is a rank that a launcher within the task has given out.
std::optional<int> Injector::rank_under_launcher(const Fault& fault, const TaskRun& run) {
  const std::optional<int> rank = rank_in(fault.target);
  if (!rank || find_rank(tracer_, run.tree, *rank) != 0) return rank;
  const bool has_launcher = std::ranges::any_of(tracer_.members(run.tree),
                                                [&](pid_t pid) { return tracer_.own_rank(pid).has_value(); });
  if (has_launcher || run.info.rank != rank) throw Error("no process had " + fault.target + " just then");
  return std::nullopt;
}

// A launcher runs none of the job's own code, so an exception is for its first rank.
pid_t Injector::trainer_of(const TaskRun& run) {
  if (tracer_.tree_of(at_a_line_) == run.tree) return at_a_line_;
  if (run.info.rank > 0) {
    for (const pid_t pid : tracer_.members(run.tree)) {
      if (const std::optional<int> rank = tracer_.own_rank(pid)) return find_rank(tracer_, run.tree, *rank);
    }
  }
  const pid_t alone = find_trainer(tracer_, run, std::nullopt);
  return alone != 0 ? alone : find_rank(tracer_, run.tree, 0);
}

// Null for the task's workload.
ProcessVictim* Injector::victim_of(const Fault& fault, TaskRun& run, std::optional<int> rank) {
  if (fault.process == ProcessChoice::workload) {
    if (rank)
      return &victims_.emplace_back(run, tracer_, std::vector{find_rank(tracer_, run.tree, *rank)}, true);
    if (type_of(fault.kind) != FaultType::raise) return nullptr;
    return &victims_.emplace_back(run, tracer_, std::vector{trainer_of(run)}, false);
  }
  std::vector<pid_t> processes = find_processes(tracer_, run, fault.process, rank);
  // Slurm's warning is for the job's steps, whether there are any or not.
  if (processes.empty() &&
      (fault.process != ProcessChoice::srun || type_of(fault.kind) != FaultType::preempt))
    throw Error(fmt::format("the task had no {} just then", name_of(fault.process)));
  // The kernel drops a signal for the first process of a container unless that has a handler.
  if (fault.process == ProcessChoice::first && job_.runs_under(Scheduler::kubernetes) &&
      type_of(fault.kind) == FaultType::preempt &&
      !proc::status(run.pid).value_or(proc::Status{}).catches(fault.signal != 0 ? fault.signal : SIGTERM))
    processes.clear();
  return &victims_.emplace_back(run, tracer_, processes, false);
}

// Loaders start their workers anew in each epoch.
std::optional<Duration> Injector::time_to_wait(size_t index, TaskState& run) {
  const Fault& fault = schedule_.fault(index);
  if (fault.process != ProcessChoice::loader) return std::nullopt;
  const bool has_ranks = std::ranges::any_of(tracer_.members(TaskRun::of(run).tree),
                                             [&](pid_t pid) { return tracer_.own_rank(pid).has_value(); });
  if (!find_processes(tracer_, TaskRun::of(run), fault.process,
                      has_ranks ? rank_in(fault.target) : std::nullopt)
           .empty())
    return std::nullopt;
  return between_looks_for_a_loader;
}

void Injector::arm_exception(pid_t process, int fault) {
  if (!proc::status(process).value_or(proc::Status{}).catches(protocol::next_line_signal))
    throw Error(
        "the target was no Python 3.9 or later that derail could enter (-I, -E, -S and a new PYTHONPATH keep "
        "it out, and `raise` has to be in the scenario from the start)");
  exceptions_[process] = fault;
  if (process != at_a_line_) kill(process, protocol::next_line_signal);
}

std::optional<int> Injector::on_source_line(TaskRun& run, pid_t process, std::string_view place,
                                            int64_t nth) {
  at_a_line_ = process;
  fire(schedule_.on_source_line(run.info.rank, tracer_.own_rank(process), place, nth));
  at_a_line_ = 0;
  const auto due = exceptions_.extract(process);
  return due ? std::optional(due.mapped()) : std::nullopt;
}

FaultFired Injector::fire_at(size_t index, TaskState& state) {
  TaskRun& run = TaskRun::of(state);
  const Fault& fault = schedule_.fault(index);
  const FaultKind& kind = schedule_.kind(index);
  FaultContext context = context_with_task(index, run);
  const bool picks_a_process = kind.effect < Effect::damage && !kind.hits_every_task;
  const std::optional<int> rank = picks_a_process ? rank_under_launcher(fault, run) : std::nullopt;
  ProcessVictim* part = picks_a_process ? victim_of(fault, run, rank) : nullptr;
  if (part != nullptr) context.victim = part;
  const pid_t workload = part != nullptr ? part->process() : run.workload();
  const proc::Status before = proc::status(workload).value_or(proc::Status{});
  const proc::Status trainer = kind.type == FaultType::preempt
                                   ? proc::status(trainer_of(run)).value_or(proc::Status{})
                                   : proc::Status{};
  const std::string program = proc::program(workload);
  context.raise_exception = [&] { arm_exception(workload, static_cast<int>(index)); };

  FaultFired fired = apply(index, run, context);
  const int signal = fired.signal;
  fired.pid = workload;
  fired.is_ignored = kind.effect == Effect::notice && signal != 0 && fault.process != ProcessChoice::all &&
                     (before.ignores(signal) || (is_harmless_signal(signal) && !before.catches(signal)) ||
                      (part != nullptr && workload == 0));
  fired.rank = rank;
  fired.has_a_handler = signal != 0 && trainer.catches(signal);
  if (fault.process != ProcessChoice::workload) fired.process = name_of(fault.process);
  if (kind.effect == Effect::fatal && fault.process != ProcessChoice::loader)
    run.note_fatal_fault(workload, program);
  // A scheduler ends the ranks together with the task's first process.
  if (kind.effect == Effect::fatal && fault.process == ProcessChoice::launcher && !job_.deployment)
    run.outlasts_its_first_process = true;
  return fired;
}

}  // namespace derail
