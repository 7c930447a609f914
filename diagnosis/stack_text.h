// Crashes and hangs as lines of text. Whatever came from the job is made printable.
#pragma once

#include <string>

#include "derail/core/history.h"

namespace derail {

// Runs of one frame, as in a recursion, are folded.
std::string format_stack(const std::vector<Frame>& frames, std::string_view indent);

// Threads with the same stack are shown once.
std::string format_crash(const Crashed& crash);

// Processes with the same stacks are shown once, by the range of their names.
std::string format_stacks(const Stalled& stall);
std::string format_stall(const Stalled& stall);

}  // namespace derail
