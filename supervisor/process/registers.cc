#include "derail/supervisor/process/registers.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <tuple>

namespace derail {

std::optional<Registers> Registers::of(pid_t thread) {
  Registers registers;
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers.values_) < 0) return std::nullopt;
  return registers;
}

bool Registers::store(pid_t thread) const { return ptrace(PTRACE_SETREGS, thread, nullptr, &values_) == 0; }

std::array<uint64_t, Registers::dwarf_count> Registers::in_dwarf_order() const {
  const user_regs_struct& r = values_;
  return {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
          r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
}

SystemCall Registers::system_call() const {
  const user_regs_struct& r = values_;
  return {static_cast<int64_t>(r.orig_rax),
          {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
          static_cast<int64_t>(r.rax)};
}

void Registers::jump(uint64_t instruction, uint64_t stack) {
  values_.rip = instruction;
  values_.rsp = stack;
  values_.orig_rax = UINT64_MAX;
}

void Registers::set_arguments(const SystemCall& call) {
  user_regs_struct& r = values_;
  std::tie(r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9) = std::tuple_cat(call.arguments);
}

void Registers::replace_call(const SystemCall& call) {
  set_arguments(call);
  values_.orig_rax = call.number;
}

void Registers::skip_call(int64_t result) {
  values_.orig_rax = UINT64_MAX;
  values_.rax = result;
}

void Registers::repeat_call(const SystemCall& call) {
  prepare_call(instruction() - system_call_instruction.size(), call);
}

void Registers::prepare_call(uint64_t system_call_address, const SystemCall& call) {
  set_arguments(call);
  jump(system_call_address, stack());
  values_.rax = call.number;
}

uint64_t Registers::free_stack(size_t size) const {
  constexpr uint64_t red_zone = 128;
  return (stack() - red_zone - size) / 16 * 16;
}

void Registers::prepare_exit(uint64_t system_call_address, int code) {
  jump(system_call_address, stack());
  values_.rax = SYS_exit_group;
  values_.rdi = code;
}

}  // namespace derail
