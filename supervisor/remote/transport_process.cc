#include "derail/supervisor/remote/transport_process.h"

#include <sys/socket.h>

#include "derail/core/local_socket.h"
#include "derail/supervisor/control/rpc_launcher.h"

namespace derail {

TransportProcess::TransportProcess(const Command& arguments, int lifeline) {
  ScopedFd far_end;
  std::tie(socket_, far_end) = make_socket_pair();
  process_ = ChildProcess({"transport", {far_end.get(), lifeline}},
                          [&] { execute_control_program(arguments, far_end.get(), lifeline); });
}

// Unlike closing, this also affects the copies that forks of this process hold.
TransportProcess::~TransportProcess() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace derail
