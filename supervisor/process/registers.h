// A traced thread's registers, and all else that the supervisor has to know about x86-64.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace derail {

struct SystemCall {
  int64_t number = 0;
  std::array<uint64_t, 6> arguments{};
  int64_t result = 0;  // Once it has returned.
};

class Registers {
 public:
  static constexpr size_t dwarf_count = 17;
  static constexpr std::string_view system_call_instruction = "\x0f\x05";
  // The code that a signal handler returns to: mov $SYS_rt_sigreturn, %rax; syscall.
  static constexpr std::string_view signal_return_code{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9};
  // Code that closes all file descriptors and then pauses for ever, in whole words.
  static constexpr std::string_view idle_code{
      "\x31\xff\x83\xce\xff\x31\xd2"  // The arguments: 0, ~0, 0.
      "\xb8\xb4\x01\x00\x00\x0f\x05"  // mov $SYS_close_range, %eax; syscall
      "\xb8\x22\x00\x00\x00\x0f\x05"  // mov $SYS_pause, %eax; syscall
      "\xeb\xf7\x90",                 // Back to the line before.
      24};

  // The thread must be in a ptrace stop. Both fail if it has been killed since.
  static std::optional<Registers> of(pid_t thread);
  bool store(pid_t thread) const;

  uint64_t instruction() const { return values_.rip; }
  uint64_t stack() const { return values_.rsp; }
  uint64_t thread_pointer() const { return values_.fs_base; }  // Which is also the thread's pthread_t.
  SystemCall system_call() const;

  // In DWARF's order, which libunwind and libdw share.
  std::array<uint64_t, dwarf_count> in_dwarf_order() const;

  // Also abandons a system call that was interrupted, which the kernel would otherwise restart.
  void jump(uint64_t instruction, uint64_t stack);
  void prepare_call(uint64_t system_call_address, const SystemCall& call);
  void prepare_exit(uint64_t system_call_address, int code);

  // For a thread that has stopped in a system call.
  void set_arguments(const SystemCall& call);
  void replace_call(const SystemCall& call);
  void set_result(int64_t result) { values_.rax = result; }
  void skip_call(int64_t result);
  void repeat_call(const SystemCall& call);  // It goes back to the instruction, and makes this call with it.

  // An address with room for `size` bytes on the thread's stack.
  uint64_t free_stack(size_t size) const;

 private:
  user_regs_struct values_{};
};

}  // namespace derail
