// Which of a task's processes does the work. A fault is meant for the trainer, not for the shell that
// started it or the `tee` behind it.
#pragma once

#include "derail/supervisor/process/tracer.h"

namespace derail {

// The oldest process in the foreground that is neither a wrapper nor a small tool, or else the last that was
// put in the background. If there is none, the work is a script: then the innermost shell that is not a mere
// subshell. 0 if there is no process.
pid_t find_workload(const Tracer& tracer, const std::vector<pid_t>& members);

bool is_a_shell(const std::string& program);

}  // namespace derail
