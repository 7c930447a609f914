// The public control socket of one run. The gRPC server behind it is a program of its own, started when the
// first client connects, so that a run that nobody controls never loads gRPC.
#pragma once

#include <sys/types.h>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

inline constexpr int gateway_descriptor = 3;  // Where the server finds the listening socket.

// Beside this program, or else to be found on PATH.
Path control_program();

class RpcLauncher {
 public:
  explicit RpcLauncher(const Path& root);

  // Gives the server a moment to pass the last events on.
  ~RpcLauncher();

  void serve_until_readable(int other);

 private:
  Path root_;
  ScopedFd socket_;
  pid_t server_ = 0;
};

}  // namespace derail
