// The part of the Tracer that lets one process take the place of another.
#include <sys/ptrace.h>

#include <csignal>
#include <cstring>

#include "derail/supervisor/process/tracer.h"

namespace derail {

bool Tracer::substitute(pid_t original, pid_t fork) {
  const std::optional<Registers> registers = Registers::of(original);
  const std::optional<int> rank = own_rank(original);
  if (!registers || !seize(fork)) return false;
  // The program's first instructions give way to ours.
  for (size_t done = 0; done < Registers::idle_code.size(); done += sizeof(long)) {
    long word = 0;
    std::memcpy(&word, &Registers::idle_code[done], sizeof(word));
    ptrace(PTRACE_POKETEXT, original, registers->instruction() + done, word);
  }
  const uint64_t no_signals = 0;
  ptrace(PTRACE_SETSIGMASK, original, sizeof(no_signals), &no_signals);

  Process& placeholder = processes_.at(original);
  processes_[fork] = {placeholder.tree,
                      placeholder.parent,
                      placeholder.birth,
                      {fork},
                      std::nullopt,
                      std::optional(rank),
                      std::exchange(placeholder.is_spawned, false)};
  processes_[fork].has_run_a_program = true;
  threads_[fork].process = fork;
  trees_[placeholder.tree][std::exchange(placeholder.birth, births_++)] = fork;
  placeholders_[original] = {
      fork, registers->instruction() + Registers::idle_code.find(Registers::system_call_instruction)};
  if (all_killed_ || killed_.contains(placeholder.tree)) ::kill(fork, SIGKILL);
  return true;
}

bool Tracer::pass_signal_on(pid_t process, int signal) {
  const auto placeholder = placeholders_.find(process);
  if (placeholder == placeholders_.end() || placeholder->second.substitute == 0) return false;
  if (is_ours(placeholder->second.substitute)) ::kill(placeholder->second.substitute, signal);
  return true;
}

void Tracer::end_partner_of(pid_t ended, ExitStatus status) {
  if (pass_signal_on(ended, SIGKILL); placeholders_.erase(ended) > 0) return;
  for (auto& [pid, placeholder] : placeholders_) {
    if (placeholder.substitute != ended) continue;
    placeholder.substitute = 0;
    if (!is_ours(pid)) return;
    // The code counts only if it has been set to ignore the signal.
    const int code = status.signal != 0 ? 128 + status.signal : status.code;
    if (status.signal != 0) ::kill(pid, status.signal);
    interrupt(pid, [address = placeholder.system_call, code](pid_t thread) {
      if (std::optional<Registers> registers = Registers::of(thread)) {
        registers->prepare_exit(address, code);
        registers->store(thread);
      }
      return true;
    });
  }
}

}  // namespace derail
