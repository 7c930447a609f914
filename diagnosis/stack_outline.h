// Stacks cut down to what a reader needs, for the terminal and the page alike.
#pragma once

#include <string>
#include <vector>

#include "derail/core/history.h"

namespace derail {

// These borrow from what they were made of.
struct StackLine {
  const Frame* frame = nullptr;
  int64_t number = 0;
  std::string text;      // Printable.
  std::string left_out;  // "40 more frames like these", which follow this one.
};

// Runs of one frame, as in a recursion, are folded.
std::vector<StackLine> outline(const std::vector<Frame>& frames);

struct ThreadGroup {
  std::string title;  // Printable.
  std::vector<StackLine> lines;
};

// Threads with the same stack are one group, except that the first stands alone.
std::vector<ThreadGroup> group_threads(const ProcessStacks& process);

struct ProcessGroup {
  std::string title;  // Printable.
  std::vector<std::string> tasks;
  const ProcessStacks* process = nullptr;
};

// Processes with the same stacks are one group, named by the range of their tasks.
std::vector<ProcessGroup> group_processes(const Stalled& stall);

// "worker-1 crashed: Segmentation fault (SIGSEGV), after step 7, in python3 (pid 4711)". Printable.
std::string describe(const Crashed& crash);

}  // namespace derail
