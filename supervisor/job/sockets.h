// The sockets in a workspace's root, which only the user can enter, and the variables that name them.
#pragma once

#include "derail/core/files.h"

namespace derail {

inline constexpr const char* control_variable = "DERAIL_CONTROL";
inline constexpr const char* supervisor_variable = "DERAIL_SUPERVISOR";

// The worker library's.
inline Path worker_socket(const Path& root) { return root / "workers"; }

// Where its collectives go if the job spans nodes.
inline Path barrier_socket(const Path& root) { return root / "barrier"; }

// For derail-s3.
inline Path bucket_socket(const Path& root) { return root / "buckets"; }

// The public one, which speaks gRPC.
inline Path control_socket(const Path& root) { return root / "control"; }

// The supervisor's own, for the gRPC server, the test API and supervisors within the job.
inline Path supervisor_socket(const Path& root) { return root / "supervisor"; }

}  // namespace derail
