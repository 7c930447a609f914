// Takes the stacks of stopped processes.
//
// The work is done by a child process with a time limit, because it follows pointers in damaged memory and
// parses files of any quality. If that child fails, the result has a note in place of the frames.
#pragma once

#include <vector>

#include "derail/core/stack.h"
#include "derail/supervisor/process/tracer.h"
#include "derail/supervisor/stack/python.h"

namespace derail {

struct PausedProcess {
  pid_t pid = 0;
  std::vector<PausedThread> threads;
};

// One result for each process, in the same order.
std::vector<ProcessStacks> capture_stacks(const std::vector<PausedProcess>& processes);

// The process need not be stopped.
std::optional<PythonRuntime> capture_python_runtime(pid_t process);

bool is_in_signal_handler(pid_t thread, const Registers& registers);

}  // namespace derail
