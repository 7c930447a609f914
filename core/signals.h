// Signals by name and in words.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace derail {

std::string signal_name(int signal);         // "SIGSEGV"
std::string signal_description(int signal);  // "Segmentation fault"

// Reads "SIGTERM", "term" or "15".
std::optional<int> parse_signal(std::string_view text);

// Whether the processor raises this signal for a bad instruction or memory access.
bool is_hardware_signal(int signal);

// Whether a process that has no handler for this signal carries on.
bool is_harmless_signal(int signal);

// Those with which schedulers and people ask a job to wind up.
const std::vector<int>& warning_signals();

// Whether dying of this signal is a crash, as opposed to being told to go.
bool is_crash_signal(int signal);

}  // namespace derail
