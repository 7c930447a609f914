// From gradients to new weights.
#pragma once

#include "network.h"

namespace trainer {

struct Optimizer {
  Method method = Method::adam;
  float learning_rate = 0;
  int64_t updates = 0;

  void update(std::vector<Parameter>& parameters);
};

// Gradients in half precision vanish unless the loss is multiplied, and overflow if it is by too much.
struct LossScale {
  static constexpr int64_t steps_to_grow = 10;

  float factor = 1024;
  int64_t good_steps = 0;

  // Takes the factor out of the gradients and adapts it. False if the step has to be skipped. The gradients
  // have been summed over the ranks, so all of them decide alike.
  bool unscale(std::vector<Parameter>& parameters);
};

}  // namespace trainer
