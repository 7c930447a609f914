// A process that carries frames across the network: the coordinator's hub, or an agent's uplink. It is
// derail-control, which has gRPC and its threads, and it ends with this object.
#pragma once

#include "derail/core/child_process.h"
#include "derail/core/frames.h"
#include "derail/supervisor/job/job.h"

namespace derail {

class TransportProcess {
 public:
  // `lifeline` is the workspace's, if that has to outlast the process.
  explicit TransportProcess(const Command& arguments, int lifeline = -1);
  ~TransportProcess();

  FrameReader& socket() { return socket_; }

 private:
  ChildProcess process_;
  FrameReader socket_{ScopedFd()};
};

}  // namespace derail
