// ReLU, built in or as an operator from a shared library.
#pragma once

#include <string>

#include "data.h"

namespace trainer {

class Activation {
 public:
  // An operator library has `void relu(const float* in, float* out, float* slopes, size_t count)`. Without a
  // name, the built-in one is used.
  explicit Activation(const std::string& library);

  // Applies it in place, and returns its derivative.
  Matrix apply(Matrix& signal) const;

 private:
  void (*operator_)(const float*, float*, float*, size_t) = nullptr;
};

}  // namespace trainer
