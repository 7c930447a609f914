// What the control plane's server and clients share. Include this from sources only.
#pragma once

#include <grpcpp/grpcpp.h>

#include "derail/core/files.h"
#include "derail/inject/fault.h"
#include "derail/supervisor/rpc/control.grpc.pb.h"

namespace derail::rpc {

// Throws a SystemError if nothing listens there.
std::shared_ptr<grpc::Channel> connect(const Path& socket);

// Throws an InputError for a fault that the message cannot hold.
v1::Fault to_message(const Fault& fault);

// Throws an InputError for a value that is out of range.
Fault from_message(const v1::Fault& message);

}  // namespace derail::rpc
