#include "derail/supervisor/intercept/write_traps.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>

#include "derail/supervisor/process/tracee.h"

namespace derail {
namespace {

// The kernel limits the length of all filters together. Beyond this, every write is trapped.
constexpr size_t most_descriptors = 64;
constexpr int any_descriptor = -1;

// Each load follows a new file descriptor, so this is written out instead of being compiled by libseccomp.
std::vector<sock_filter> write_filter(const std::set<int>& descriptors, bool with_sends) {
  std::vector<uint32_t> calls = {SYS_write, SYS_writev};
  if (with_sends) calls.insert(calls.end(), {SYS_sendto, SYS_sendmsg});
  std::vector<sock_filter> filter = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (size_t index = 0; index < calls.size(); ++index)
    filter.push_back(
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[index], static_cast<uint8_t>(calls.size() - index), 0));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)));
  auto left = static_cast<uint8_t>(descriptors.size());
  for (const int fd : descriptors) {
    filter.push_back(fd == any_descriptor ? sock_filter BPF_STMT(BPF_JMP | BPF_JA, left)
                                          : sock_filter BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
                                                                 static_cast<uint32_t>(fd), left, 0));
    --left;
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE));
  return filter;
}

}  // namespace

void WriteTraps::add(pid_t thread, pid_t process, const std::set<int>& descriptors, bool with_sends) {
  std::set<int>& trapped = trapped_[process][with_sends];
  if (trapped.contains(any_descriptor) ||
      std::includes(trapped.begin(), trapped.end(), descriptors.begin(), descriptors.end()))
    return;
  std::optional<Registers> registers = Registers::of(thread);
  if (!registers) return;
  const std::set<int> added = trapped.size() < most_descriptors ? descriptors : std::set{any_descriptor};
  trapped.insert(added.begin(), added.end());

  const std::vector<sock_filter> filter = write_filter(added, with_sends);
  const size_t filter_bytes = filter.size() * sizeof(sock_filter);
  Load& load = loads_[thread] = {*registers};
  load.memory.resize(sizeof(sock_fprog) + filter_bytes);
  load.address = registers->free_stack(load.memory.size());
  const std::array<uint64_t, 2> program = {filter.size(), load.address + sizeof(sock_fprog)};
  static_assert(sizeof(program) == sizeof(sock_fprog));
  if (!read_memory(thread, load.address, load.memory.data(), load.memory.size())) load.memory.clear();
  write_memory(thread, load.address, program.data(), sizeof(program));
  write_memory(thread, program[1], filter.data(), filter_bytes);

  // A signal handler would run on that very stack.
  const uint64_t all_signals = UINT64_MAX;
  ptrace(PTRACE_GETSIGMASK, thread, sizeof(uint64_t), &load.blocked_signals);
  ptrace(PTRACE_SETSIGMASK, thread, sizeof(uint64_t), &all_signals);
  registers->repeat_call(
      {SYS_seccomp,
       {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, load.address}});
  registers->store(thread);
}

void WriteTraps::finish_loading(pid_t thread) {
  const Load load = std::move(loads_.extract(thread).mapped());
  write_memory(thread, load.address, load.memory.data(), load.memory.size());
  ptrace(PTRACE_SETSIGMASK, thread, sizeof(uint64_t), &load.blocked_signals);
  load.registers.store(thread);
}

}  // namespace derail
