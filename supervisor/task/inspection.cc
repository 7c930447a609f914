#include "derail/supervisor/task/inspection.h"

#include <sys/syscall.h>

#include <algorithm>
#include <thread>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/stack/capture.h"

namespace derail {
namespace {

constexpr size_t most_stacks_per_task = 64;
constexpr int samples = 4;
constexpr Duration between_samples = std::chrono::milliseconds(5);

// A main thread that wants the processor at every look is spinning. One that polls now and then is not, and
// a busy thread in the background says nothing about where the task is stuck.
std::set<pid_t> find_spinners(const std::vector<pid_t>& pids) {
  std::set<pid_t> runnable(pids.begin(), pids.end());
  for (int sample = 0; sample < samples && !runnable.empty(); ++sample) {
    if (sample > 0) std::this_thread::sleep_for(between_samples);
    std::erase_if(runnable,
                  [](pid_t pid) { return proc::status(pid).value_or(proc::Status{}).state != 'R'; });
  }
  return runnable;
}

// As opposed to waiting for a peer, a lock or a file.
bool is_asleep(pid_t process) {
  const SystemCall call = proc::blocking_call(process).value_or(SystemCall());
  switch (call.number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return true;
    case SYS_select:
    case SYS_pselect6:
      return call.arguments[0] == 0;
    case SYS_poll:
    case SYS_ppoll:
      return call.arguments[1] == 0;
    default:
      return false;
  }
}

std::string collective_awaited_by(const TaskState& run, const Segment& segment) {
  const BarrierState state = segment.header().state.load();
  const TaskSlot& slot = segment.slot(run.info.rank);
  const bool is_waiting = state.arrived > 0 && slot.last_round == state.round && !slot.gave_up;
  return is_waiting ? describe(slot.operations[state.round % 2]) : "";
}

}  // namespace

std::vector<ProcessStacks> take_stacks(const std::vector<pid_t>& pids, Tracer& tracer,
                                       const std::optional<OuterSupervisor>& outer) {
  if (outer && !tracer.is_tracing()) {
    if (auto stacks = outer->stacks_of(pids); !stacks.empty()) return stacks;
  }
  // Twice, since a loop of short sleeps may be between two.
  std::set<pid_t> sleepers;
  std::ranges::copy_if(pids, std::inserter(sleepers, sleepers.end()), is_asleep);
  const std::set<pid_t> spinners = find_spinners(pids);
  std::ranges::copy_if(pids, std::inserter(sleepers, sleepers.end()), is_asleep);
  std::set<pid_t> stopped;
  std::ranges::copy_if(pids, std::inserter(stopped, stopped.end()),
                       [&](pid_t pid) { return tracer.is_halted(pid); });
  auto threads = tracer.pause(pids);
  std::vector<PausedProcess> processes;
  for (const pid_t pid : pids) {
    std::stable_partition(threads[pid].begin(), threads[pid].end(),
                          [&](const PausedThread& thread) { return thread.id == pid; });
    processes.push_back({pid, std::move(threads[pid])});
  }
  std::vector<ProcessStacks> stacks = capture_stacks(processes);
  for (ProcessStacks& process : stacks) {
    process.activity = stopped.contains(process.pid)    ? Activity::stopped
                       : spinners.contains(process.pid) ? Activity::spinning
                                                        : Activity::waiting;
    process.is_asleep = sleepers.contains(process.pid);
    // Not every launcher says so in the environment.
    if (const std::optional<int> rank = tracer.own_rank(process.pid)) process.rank = rank;
    process.has_own_rank = tracer.own_rank(process.pid).has_value();
  }
  return stacks;
}

Stalled inspect_tasks(const CurrentRuns& runs, const Segment& segment, Tracer& tracer,
                      const std::optional<OuterSupervisor>& outer) {
  Stalled stall;
  std::vector<pid_t> pids;
  for (TaskState* state : runs) {
    TaskRun* run = &TaskRun::of(*state);
    const bool is_member = std::cmp_less(run->info.rank, segment.members());
    if (!run->is_running()) {
      const bool is_missed = run->is_started ? !run->exit->succeeded() : is_member;
      if (is_missed || is_member) (is_missed ? stall.missing : stall.finished).push_back(run->info.name);
      continue;
    }
    run->output.drain();
    std::vector<pid_t> members = tracer.members(run->tree);
    std::stable_partition(members.begin(), members.end(),
                          [workload = run->workload()](pid_t pid) { return pid == workload; });
    members.resize(std::min(members.size(), most_stacks_per_task));
    pids.insert(pids.end(), members.begin(), members.end());
    stall.tasks.push_back({run->who, last_step_of(*run, runs), std::vector<ProcessStacks>(members.size()),
                           is_member ? collective_awaited_by(*run, segment) : "", !is_member});
  }
  std::vector<ProcessStacks> stacks = take_stacks(pids, tracer, outer);
  auto next = stacks.begin();
  for (StalledTask& task : stall.tasks) {
    for (ProcessStacks& process : task.processes) process = std::move(*next++);
  }
  return stall;
}

}  // namespace derail
