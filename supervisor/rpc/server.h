// The gRPC server of a run, which passes each call on to the supervisor's control socket. It is a process of
// its own and keeps no state, so a client cannot disturb the run by crashing or blocking it.
#pragma once

#include <functional>

#include "derail/supervisor/job/job.h"

namespace derail::rpc {

// Turns a Fault message, in protobuf's JSON form, into a fault for the job. Throws an InputError.
using FaultReader = std::function<Fault(const std::string& json, const Job& job)>;

// Serves the connections of this user that arrive on `listener`, until the supervisor is gone.
void serve_control(int listener, const Path& control, const FaultReader& read_fault);

}  // namespace derail::rpc
