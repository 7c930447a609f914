#include "optimizer.h"

#include <algorithm>
#include <cmath>

namespace trainer {

void Optimizer::update(std::vector<Parameter>& parameters) {
  constexpr float first_decay = 0.9F;
  constexpr float second_decay = 0.999F;
  constexpr float epsilon = 1e-8F;
  constexpr float first_square = 0.1F;  // Adagrad's, so that its first steps are not all of one size.
  const auto count = static_cast<float>(++updates);
  for (Parameter& parameter : parameters) {
    auto value = parameter.value.array();
    auto first = parameter.first_moment.array();
    auto second = parameter.second_moment.array();
    const auto gradient = parameter.gradient.array();
    if (method == Method::sgd) {
      first = first_decay * first + gradient;
      value -= learning_rate * first;
    } else if (method == Method::adagrad) {
      second += gradient.square();
      value -= learning_rate * gradient / (second + first_square).sqrt();
    } else {
      first = first_decay * first + (1 - first_decay) * gradient;
      second = second_decay * second + (1 - second_decay) * gradient.square();
      value -= learning_rate * (first / (1 - std::pow(first_decay, count))) /
               ((second / (1 - std::pow(second_decay, count))).sqrt() + epsilon);
    }
  }
}

bool LossScale::unscale(std::vector<Parameter>& parameters) {
  for (Parameter& parameter : parameters) parameter.gradient /= factor;
  const bool is_finite = std::all_of(parameters.begin(), parameters.end(), [](const Parameter& parameter) {
    return parameter.gradient.allFinite();
  });
  good_steps = is_finite ? good_steps + 1 : 0;
  if (!is_finite) factor = std::max(factor / 2, 1.0F);
  if (is_finite && good_steps % steps_to_grow == 0) factor *= 2;
  return is_finite;
}

}  // namespace trainer
