// The part of the Tracer that has a running process load a seccomp filter.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {
namespace {

// A main thread that was killed is not reported while the others wait in their exit stops.
bool await_stop(pid_t thread, int& status) {
  while (true) {
    if (const pid_t found = waitpid(thread, &status, __WALL | WNOHANG); found != 0) return found > 0;
    if (proc::status(thread).value_or(proc::Status{.state = 'Z'}).state == 'Z') return false;
    sched_yield();
  }
}

}  // namespace

void Tracer::add_filter(pid_t process, const Filter& filter) {
  const auto found = processes_.find(process);
  if (!tracing_ || found == processes_.end() || !found->second.threads.contains(process) ||
      std::exchange(found->second.has_added_filter, true))
    return;
  threads_[process].filter_to_load = &filter;
  ptrace(PTRACE_INTERRUPT, process, nullptr, nullptr);
}

// The thread is in an interrupt stop. It makes the call with its signals blocked, so only a kill or a SIGSTOP
// can come in between.
bool Tracer::load_filter(pid_t thread, const Filter& filter) {
  const std::optional<Registers> before = Registers::of(thread);
  const std::optional<uint64_t> instruction = find_system_call(thread);
  if (!before || !instruction) return true;
  const std::string& code = filter.code();
  const uint64_t address = before->free_stack(sizeof(sock_fprog) + code.size());
  const std::array<uint64_t, 2> program = {code.size() / sizeof(sock_filter), address + sizeof(sock_fprog)};
  write_memory(thread, address, program.data(), sizeof(program));
  write_memory(thread, program[1], code.data(), code.size());

  uint64_t blocked = 0;
  const uint64_t all_signals = UINT64_MAX;
  ptrace(PTRACE_GETSIGMASK, thread, sizeof(blocked), &blocked);
  ptrace(PTRACE_SETSIGMASK, thread, sizeof(all_signals), &all_signals);
  Registers calling = *before;
  calling.prepare_call(*instruction, {SYS_seccomp,
                                      {SECCOMP_SET_MODE_FILTER,
                                       SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, address}});
  calling.store(thread);
  bool was_told_to_stop = false;
  for (int stops = 0; stops < 2;) {  // One as the call begins, and one as it ends.
    ptrace(PTRACE_SYSCALL, thread, nullptr, 0);
    int status = 0;
    if (!await_stop(thread, status)) return false;
    if (!WIFSTOPPED(status) || status >> 16 == PTRACE_EVENT_EXIT) {
      events_.push_back({thread, status});
      return false;
    }
    stops += WSTOPSIG(status) == (SIGTRAP | 0x80) ? 1 : 0;
    was_told_to_stop = was_told_to_stop || WSTOPSIG(status) == SIGSTOP;
  }
  ptrace(PTRACE_SETSIGMASK, thread, sizeof(blocked), &blocked);
  before->store(thread);
  if (was_told_to_stop) ::kill(thread, SIGSTOP);
  // The kernel restarts a call that was interrupted only on its way out of such a stop.
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  return true;
}

}  // namespace derail
