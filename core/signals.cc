#include "derail/core/signals.h"

#include <csignal>
#include <cstring>

#include "derail/core/text.h"

namespace derail {

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return "SIG" + (name != nullptr ? name : std::to_string(signal));
}

std::string signal_description(int signal) {
  const char* description = sigdescr_np(signal);
  return description != nullptr ? description : "Signal " + std::to_string(signal);
}

std::optional<int> parse_signal(std::string_view text) {
  std::string name = uppercase(text);
  if (!name.starts_with("SIG")) name.insert(0, "SIG");
  for (int signal = 1; signal < NSIG; ++signal) {
    if (name == signal_name(signal) || name == "SIG" + std::to_string(signal)) return signal;
  }
  return std::nullopt;
}

bool is_hardware_signal(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGTRAP;
}

bool is_harmless_signal(int signal) {
  return signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;
}

const std::vector<int>& warning_signals() {
  static const std::vector<int> signals = {SIGTERM, SIGUSR1, SIGUSR2, SIGINT, SIGHUP, SIGQUIT, SIGXCPU};
  return signals;
}

bool is_crash_signal(int signal) {
  return is_hardware_signal(signal) || signal == SIGABRT || signal == SIGSYS || signal == SIGXCPU ||
         signal == SIGXFSZ;
}

}  // namespace derail
