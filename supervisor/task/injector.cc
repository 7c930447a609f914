#include "derail/supervisor/task/injector.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/proc.h"

namespace derail {

Injector::Injector(const Job& job, const Workspace& workspace, const RecordingOptions& options,
                   const TaskRun::Tools& tools, const CurrentRuns& runs, std::function<void()> on_fired)
    : FaultDispatcher(job, workspace, options, tools.loop, tools.recorder, runs, std::move(on_fired)),
      tracer_(tools.tracer),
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
    power_loss_ = fault;
  };
  context.add_buffer_fault = [this, number, &run](BufferFault fault) {
    if (rank_under_launcher(schedule_.fault(number), run) != nullptr)
      throw Error("the buffers of ranks under one launcher cannot be told apart; make each rank a task");
    fault.number = number;
    run.add_buffer_fault(std::move(fault));
  };
  context.add_network_fault = [this, number, &run](const NetworkFault& fault) {
    require_separate_networks();
    if (rank_under_launcher(schedule_.fault(number), run) != nullptr)
      throw Error("ranks under one launcher share a network; make each rank a task");
    network_->add_fault(number, schedule_.fault(number), fault, run.info, run.who);
  };
  context.lose_node = lose_node_;
  return context;
}

// Null unless the target is a rank that a launcher within the task has given out.
RankVictim* Injector::rank_under_launcher(const Fault& fault, TaskRun& run) {
  const std::optional<int> rank = rank_in(fault.target);
  if (!rank) return nullptr;
  if (const pid_t process = RankVictim::find(tracer_, run.tree, *rank))
    return &ranks_.emplace_back(run, tracer_, process);
  const bool has_launcher = std::ranges::any_of(tracer_.members(run.tree),
                                                [&](pid_t pid) { return tracer_.own_rank(pid).has_value(); });
  if (has_launcher || run.info.rank != rank) throw Error("no process had " + fault.target + " just then");
  return nullptr;
}

FaultFired Injector::fire_at(size_t index, TaskState& state) {
  TaskRun& run = TaskRun::of(state);
  const Fault& fault = schedule_.fault(index);
  const FaultKind& kind = schedule_.kind(index);
  FaultContext context = context_with_task(index, run);
  RankVictim* rank =
      kind.effect < Effect::damage && !kind.hits_every_task ? rank_under_launcher(fault, run) : nullptr;
  if (rank != nullptr) context.victim = rank;
  const pid_t workload = rank != nullptr ? rank->process() : run.workload();
  const proc::Status before = proc::status(workload).value_or(proc::Status{});
  const std::string program = proc::program(workload);

  FaultFired fired = apply(index, run, context);
  const int signal = fired.signal;
  fired.pid = workload;
  fired.is_ignored = kind.effect == Effect::notice && signal != 0 &&
                     (before.ignores(signal) || (is_harmless_signal(signal) && !before.catches(signal)));
  if (rank != nullptr) fired.rank = rank_in(fault.target);
  if (kind.effect == Effect::fatal) run.note_fatal_fault(workload, program);
  return fired;
}

}  // namespace derail
