// Why a collective failed.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "derail/core/error.h"

namespace derail {

class CollectiveError : public Error {
 public:
  CollectiveError(const std::string& message, std::vector<std::string> tasks)
      : Error(message), tasks_(std::move(tasks)) {}

  // The tasks at fault.
  const std::vector<std::string>& tasks() const { return tasks_; }

 private:
  std::vector<std::string> tasks_;
};

// A peer died or left. If it is restarted, the next collective waits for its replacement.
class PeerLost : public CollectiveError {
 public:
  using CollectiveError::CollectiveError;
};

// Some peers did not arrive in time.
class CollectiveTimeout : public CollectiveError {
 public:
  using CollectiveError::CollectiveError;
};

// Some peers came for another operation, or with another size.
class CollectiveMismatch : public CollectiveError {
 public:
  using CollectiveError::CollectiveError;
};

}  // namespace derail
