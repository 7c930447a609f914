#include "derail/supervisor/remote/transport_process.h"

#include <sys/socket.h>

#include "derail/core/local_socket.h"
#include "derail/supervisor/control/rpc_launcher.h"

namespace derail {

TransportProcess::TransportProcess(const Command& arguments, int lifeline) {
  auto ends = make_socket_pair();
  socket_ = FrameReader(std::move(ends.first));
  const int far_end = ends.second.get();
  process_ = ChildProcess({"transport", {far_end, lifeline}},
                          [&] { execute_control_program(arguments, far_end, lifeline); });
}

// Unlike closing, this also affects the copies that forks of this process hold.
TransportProcess::~TransportProcess() { shutdown(socket_.descriptor(), SHUT_RDWR); }

}  // namespace derail
