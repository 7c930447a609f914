// One rank's own losses and activations, to set one operator against another.
#pragma once

#include <string>

#include "data.h"
#include "derail/checkpoint/state.h"

namespace trainer {

class Recording {
 public:
  void add(float loss, const Matrix& activations);

  // So that a resumed run has the steps before it too.
  void add_to(derail::State& state);

  void write_npz(const std::string& file) const;

 private:
  std::string losses_;  // Both hold floats.
  std::string activations_;
};

}  // namespace trainer
