#include "activation.h"

#include <dlfcn.h>

#include <stdexcept>

namespace trainer {

Activation::Activation(const std::string& library) {
  if (library.empty()) return;
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle != nullptr) operator_ = reinterpret_cast<decltype(operator_)>(dlsym(handle, "relu"));
  if (operator_ == nullptr) throw std::runtime_error(dlerror());
}

Matrix Activation::apply(Matrix& signal) const {
  Matrix slopes(signal.rows(), signal.cols());
  if (operator_ != nullptr) {
    operator_(signal.data(), signal.data(), slopes.data(), signal.size());
  } else {
    slopes = (signal.array() > 0).cast<float>();
    signal = (signal.array() > 0).select(signal, 0);
  }
  return slopes;
}

}  // namespace trainer
