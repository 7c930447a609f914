// Why a file could not be read by value. Each reason leads to another verdict.
#pragma once

#include "derail/core/error.h"

namespace derail::formats {

// It only begins like the format, or is only named like it. It is compared by its bytes.
class ForeignFormat : public Error {
 public:
  using Error::Error;
};

// It is in the format, and the library that wrote it would refuse it too.
class Damaged : public Error {
 public:
  using Error::Error;
};

// It may well be valid, but uses a part of the format that derail does not read.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// It is past one of the limits in docs/limits.md.
class TooLarge : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace derail::formats
