// A process has one tracer. A supervisor that runs within another's task cannot trace, so it asks that one.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "derail/core/history.h"

namespace derail::outer {

bool is_tracing_us();

// Nothing if there is no outer supervisor, or it cannot help.
std::optional<Crashed> take_crash(pid_t pid);
std::optional<std::vector<ProcessStacks>> stacks_of(const std::vector<pid_t>& pids);

}  // namespace derail::outer
