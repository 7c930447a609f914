#include "derail/supervisor/control/client.h"

#include <sys/socket.h>

#include "derail/core/local_socket.h"

namespace derail {

FrameReader ControlClient::send(const requests::Request& request) const {
  try {
    ScopedFd socket = connect_to(socket_, SOCK_STREAM);
    send_all(socket.get(), message_frame(request));
    return FrameReader(std::move(socket));
  } catch (const SystemError& error) {
    throw NoSupervisor(std::string("the job is not running: ") + error.what());
  }
}

std::vector<TaskStatus> ControlClient::status() const { return ask(requests::Status{}); }
Stalled ControlClient::stacks() const { return ask(requests::Stacks{}); }
void ControlClient::inject(const Fault& fault) const { ask(requests::Inject{fault}); }
std::vector<std::string> ControlClient::heal(const std::string& target) const {
  return ask(requests::Heal{target});
}

}  // namespace derail
