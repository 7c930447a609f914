// A process that carries frames across the network. It is derail-control, which has gRPC and its threads.
#pragma once

#include "derail/core/child_process.h"
#include "derail/core/descriptor.h"
#include "derail/supervisor/job/job.h"

namespace derail {

class TransportProcess {
 public:
  // `lifeline` is the workspace's, if it has to outlast this.
  TransportProcess(const Command& arguments, int lifeline = -1);

  // Closing the socket ends it.
  ~TransportProcess();

  int socket() const { return socket_.get(); }

 private:
  ChildProcess process_;
  ScopedFd socket_;
};

}  // namespace derail
