// How a worker asks whether a peer is well. This is the target derail::health, the only one for workers that
// links gRPC.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "derail/core/clock.h"
#include "derail/core/files.h"

namespace derail {

enum class Health {
  up,
  unavailable,        // Dead, or never started. Or derail itself is gone.
  restarted,          // Since this object last found it up. The next check starts afresh.
  deadline_exceeded,  // Frozen.
  invalid_name,
};
const char* name_of(Health health);

// Any thread may call it.
class PeerHealth {
 public:
  // By default the socket of the run that this process is part of. Throws an Error if there is none.
  explicit PeerHealth(const Path& socket = {});
  ~PeerHealth();

  // "worker-1", or "/job:worker/replica:0/task:1". With a time-out of none or 0, it waits for a frozen peer
  // to thaw.
  Health check(const std::string& task, std::optional<Duration> timeout = std::chrono::seconds(10));

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace derail
