// The two ends of the connection between a coordinator and its agents. Each passes frames between gRPC and
// the socket at `helper_socket_descriptor`, and ends when that closes.
#pragma once

#include "derail/core/clock.h"
#include "derail/core/files.h"

namespace derail::rpc {

inline constexpr Duration between_keepalives = std::chrono::seconds(2);

// An agent that is cut off must have stopped its tasks before the hub lets them be started elsewhere.
inline constexpr Duration agent_keepalive_timeout = std::chrono::seconds(8);
inline constexpr Duration hub_keepalive_timeout = std::chrono::seconds(13);

inline int in_milliseconds(Duration duration) {
  return static_cast<int>(duration / std::chrono::milliseconds(1));
}

// Writes the credentials, runs the launcher with the agent's command added, and admits `count` agents.
void serve_as_hub(const Path& credentials_folder, int count, std::vector<std::string> launcher);

// Its first frame is the address from which this node reaches the hub.
void serve_as_uplink(const Path& credentials_folder);

}  // namespace derail::rpc
