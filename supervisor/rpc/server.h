// The gRPC face of a supervisor's desk. It is a process of its own and keeps no state, so nothing that a
// client does to it can harm the run.
#pragma once

#include "derail/core/files.h"

namespace derail::rpc {

// Serves the connections of this user that arrive on `listener`, until the supervisor is gone.
void serve_control(int listener, const Path& control);

}  // namespace derail::rpc
