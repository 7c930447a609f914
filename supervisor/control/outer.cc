#include "derail/supervisor/control/outer.h"

#include <unistd.h>

#include <cstdlib>

#include "derail/supervisor/control/client.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/process/proc.h"

namespace derail {

std::optional<OuterSupervisor> find_outer_supervisor() {
  const char* socket = std::getenv(supervisor_variable);
  if (socket == nullptr || !proc::status(getpid()).value_or(proc::Status{}).is_traced) return std::nullopt;
  const auto ask = [client = ControlClient(socket)]<typename Request>(const Request& request) {
    try {
      return client.ask(request);
    } catch (const Error&) {
      return typename Request::Reply();
    }
  };
  return OuterSupervisor{[ask](pid_t pid) { return ask(requests::TakeCrash{pid}); },
                         [ask](const std::vector<pid_t>& pids) { return ask(requests::StacksOf{pids}); }};
}

}  // namespace derail
