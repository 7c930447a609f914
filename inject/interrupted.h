// The one fault that a worker can catch.
#pragma once

#include "derail/core/error.h"

namespace derail {

// Thrown from a point by the `interrupt` fault.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted by derail") {}
};

}  // namespace derail
