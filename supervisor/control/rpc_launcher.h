// The public control socket of one run. The gRPC server behind it is a program of its own, started when the
// first client connects, so that a run that nobody controls never loads gRPC.
#pragma once

#include "derail/core/child_process.h"
#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

// Where a process of derail-control finds the socket that it was started for.
inline constexpr int helper_socket_descriptor = 3;

// For a fork: executes derail-control, which has gRPC and its threads. That holds `lifeline` open, unless it
// is -1.
[[noreturn]] void execute_control_program(std::vector<std::string> arguments, int socket, int lifeline = -1);

class RpcLauncher {
 public:
  explicit RpcLauncher(const Path& root);

  // Starts the server if a client comes before `other` is readable.
  void serve_until_readable(int other);

 private:
  Path root_;
  ScopedFd socket_;
  ChildProcess server_;  // It ends by itself, within a second of losing the supervisor.
};

}  // namespace derail
