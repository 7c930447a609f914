#include "derail/supervisor/control/outer.h"

#include <unistd.h>

#include <cstdlib>

#include "derail/supervisor/control/client.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/process/proc.h"

namespace derail::outer {

bool is_tracing_us() {
  return std::getenv(desk_variable) != nullptr && proc::status(getpid()).value_or(proc::Status{}).is_traced;
}

std::optional<Crashed> take_crash(pid_t pid) {
  try {
    return is_tracing_us() ? ControlClient(std::getenv(desk_variable)).take_crash(pid) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::vector<ProcessStacks>> stacks_of(const std::vector<pid_t>& pids) {
  try {
    return is_tracing_us() ? std::optional(ControlClient(std::getenv(desk_variable)).stacks_of(pids))
                           : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace derail::outer
