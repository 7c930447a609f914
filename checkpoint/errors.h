// Why a checkpoint cannot be restored.
#pragma once

#include "derail/core/error.h"

namespace derail {

// It is not as it was written.
class DamagedCheckpoint : public Error {
 public:
  using Error::Error;
};

// It is intact but belongs to another model, or to another number of ranks.
class StateMismatch : public Error {
 public:
  using Error::Error;
};

}  // namespace derail
