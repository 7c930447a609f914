#include "derail/supervisor/task/crash_watch.h"

#include <sys/ptrace.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "derail/core/signals.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"
#include "derail/supervisor/stack/capture.h"

namespace derail {
namespace {

constexpr uint64_t page = 4096;

// Touching memory just by the stack pointer fails only when the stack has run out.
bool is_stack_overflow(uint64_t address, const Registers& registers) {
  constexpr uint64_t largest_frame = 64 * page;
  return address + page > registers.stack() && address < registers.stack() + largest_frame;
}

// An address past the limit of the stack that `pointer` is in.
uint64_t beyond_stack(pid_t thread, uint64_t pointer) {
  for (const proc::Mapping& mapping : proc::mappings(thread)) {
    if (pointer < mapping.start || pointer >= mapping.end) continue;
    if (mapping.name != "[stack]") return mapping.start - page / 2;
    rlimit limit{};
    if (prlimit(thread, RLIMIT_STACK, nullptr, &limit) == 0 && limit.rlim_cur < mapping.end) {
      return mapping.end - limit.rlim_cur - 16 * page;
    }
  }
  return page / 2;
}

}  // namespace

void CrashWatch::on_signal(pid_t thread, int signal) {
  siginfo_t info{};
  if (!is_crash_signal(signal) || ptrace(PTRACE_GETSIGINFO, thread, nullptr, &info) < 0) return;
  const auto registers = Registers::of(thread);
  const auto status = proc::status(thread);
  if (!registers || !status || status->ignores(signal)) return;

  CrashSignal crash_signal{signal, std::nullopt, *registers};
  const bool was_sent = info.si_code <= 0;
  if (!was_sent && info.si_code != SI_KERNEL && is_hardware_signal(signal)) {
    crash_signal.address = reinterpret_cast<uint64_t>(info.si_addr);
    if (signal == SIGSEGV && is_stack_overflow(*crash_signal.address, *registers))
      crash_signal.detail = "stack overflow";
  }
  if (const auto origin = origins_.find(thread); origin != origins_.end() && signal == SIGSEGV && !was_sent) {
    crash_signal.registers = origin->second;
  }
  if (status->catches(signal)) {
    handled_[thread] = crash_signal;
    return;
  }

  // A handler that passes the signal on with kill() may hit any thread of its process.
  for (const auto& [other, first] : handled_) {
    if (was_sent && info.si_pid == status->process && other != thread && first.signal == signal &&
        first.address && tracer_.process_of(other) == status->process)
      return report(other, CrashSignal(first));
  }
  if (const auto earlier = handled_.find(thread); earlier != handled_.end()) {
    const CrashSignal& first = earlier->second;
    if (info.si_code == SI_KERNEL && first.detail == "stack overflow") {
      crash_signal = first;  // There was no room to run the handler.
    } else if (was_sent && is_in_signal_handler(thread, *registers)) {
      // The handler has passed the signal on. What matters is where the first one was raised.
      crash_signal = {
          signal, first.address, first.registers,
          signal == first.signal ? first.detail : "in the handler for " + signal_name(first.signal)};
    }
  }
  report(thread, crash_signal);
}

void CrashWatch::on_thread_ending(pid_t thread) {
  origins_.erase(thread);
  const auto handled = handled_.extract(thread);
  if (!handled || crashed_.contains(tracer_.process_of(thread))) return;
  CrashSignal& crash_signal = handled.mapped();
  unsigned long status = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &status);
  const auto registers = Registers::of(thread);
  const bool was_fault = is_hardware_signal(crash_signal.signal) || crash_signal.signal == SIGABRT;
  if (!was_fault || !WIFEXITED(status) || !registers || !is_in_signal_handler(thread, *registers)) return;
  crash_signal.detail += crash_signal.detail.empty() ? "its handler exited" : "; its handler exited";
  report(thread, crash_signal);
}

void CrashWatch::report(pid_t thread, const CrashSignal& crash_signal) {
  const Clock::time_point when = Clock::now();
  const pid_t process = tracer_.process_of(thread);
  const ProcessTreeId tree = tracer_.tree_of(thread);
  if (tree == Tracer::no_tree || !crashed_.insert(process).second) return;
  listener_.on_dying(tree, process, crash_signal.signal);
  std::vector<PausedThread> threads = tracer_.pause({process})[process];
  std::erase_if(threads, [&](const PausedThread& other) { return other.id == thread; });
  threads.insert(threads.begin(), {thread, crash_signal.registers});
  ProcessStacks stacks = capture_stacks({{process, threads}}).front();
  if (const std::optional<int> rank = tracer_.own_rank(process))
    std::tie(stacks.rank, stacks.has_own_rank) = std::pair(rank, true);
  listener_.on_crash(tree,
                     {.signal = crash_signal.signal,
                      .address = crash_signal.address,
                      .detail = crash_signal.detail,
                      .process = std::move(stacks)},
                     when);
}

bool CrashWatch::apply(pid_t thread, ForcedAction forced) {
  std::optional<Registers> registers = Registers::of(thread);
  if (!registers) return true;
  switch (forced.kind) {
    case ForcedAction::Kind::hang:
      return false;
    case ForcedAction::Kind::segfault:
      origins_[thread] = *registers;
      registers->jump(0, registers->stack());
      break;
    case ForcedAction::Kind::overflow_stack:
      origins_[thread] = *registers;
      registers->jump(registers->instruction(), beyond_stack(thread, registers->stack()));
      break;
    case ForcedAction::Kind::exit:
      if (const auto address = find_system_call(thread)) registers->prepare_exit(*address, forced.code);
      break;
  }
  registers->store(thread);
  return true;
}

void CrashWatch::divert(pid_t process, ForcedAction forced) {
  tracer_.interrupt(process, [this, forced](pid_t thread) { return apply(thread, forced); });
}

}  // namespace derail
