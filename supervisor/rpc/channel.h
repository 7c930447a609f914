// What the control plane's server and clients share. Include this from sources only.
#pragma once

#include <grpcpp/grpcpp.h>

#include "derail/core/files.h"
#include "derail/supervisor/job/job.h"
#include "derail/supervisor/rpc/control.grpc.pb.h"

namespace derail::rpc {

// Throws a SystemError if nothing listens there.
std::shared_ptr<grpc::Channel> connect(const Path& socket);

// A running job, with its roles and their counts alone. That is enough to check a fault's targets.
Job job_of(const v1::StatusReply& status);

}  // namespace derail::rpc
