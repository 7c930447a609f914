#include "network.h"

#include <array>
#include <cmath>

namespace trainer {
namespace {

constexpr std::array<int, 4> widths = {Dataset::features, 32, 32, Dataset::classes};
constexpr size_t layers = widths.size() - 1;

Parameter make_parameter(std::string name, int rows, int columns) {
  const Matrix zero = Matrix::Zero(rows, columns);
  return {std::move(name), zero, zero, zero, zero};
}

// Turns scores into the gradient of the summed cross-entropy, and returns that sum.
float cross_entropy(Matrix& scores, const std::vector<int>& labels) {
  float loss = 0;
  for (Eigen::Index sample = 0; sample < scores.rows(); ++sample) {
    auto row = scores.row(sample).array();
    row = (row - row.maxCoeff()).exp();
    row /= row.sum();
    loss -= std::log(row[labels[sample]]);
    row[labels[sample]] -= 1;
  }
  return loss;
}

}  // namespace

Network::Network(uint64_t seed, float dropout) : dropout_(dropout) {
  Generator generator = make_generator(seed, Purpose::weights);
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::string name = "layer" + std::to_string(layer);
    parameters_.push_back(make_parameter(name + ".weight", widths[layer], widths[layer + 1]));
    const float bound = std::sqrt(6.0F / static_cast<float>(widths[layer]));
    for (float& weight : parameters_.back().value.reshaped()) weight = bound * (2 * uniform(generator) - 1);
    parameters_.push_back(make_parameter(name + ".bias", 1, widths[layer + 1]));
  }
}

float Network::backpropagate(const Batch& batch, Generator& dropout_generator) {
  std::array<Matrix, layers> inputs;
  std::array<Matrix, layers> gates;  // What ReLU and dropout multiply each hidden unit by.
  Matrix signal = batch.inputs;
  for (size_t layer = 0; layer < layers; ++layer) {
    inputs[layer] = signal;
    signal = inputs[layer] * parameters_[2 * layer].value;
    signal.rowwise() += parameters_[2 * layer + 1].value.row(0);
    if (layer + 1 == layers) break;
    gates[layer] = signal;
    for (float& gate : gates[layer].reshaped()) {
      const bool kept = uniform(dropout_generator) >= dropout_;
      gate = kept && gate > 0 ? 1 / (1 - dropout_) : 0;
    }
    signal.array() *= gates[layer].array();
  }

  const auto size = static_cast<float>(batch.size_over_all_ranks);
  const float loss = cross_entropy(signal, batch.labels) / size;
  signal /= size;
  for (size_t layer = layers; layer-- > 0;) {
    parameters_[2 * layer].gradient.noalias() = inputs[layer].transpose() * signal;
    parameters_[2 * layer + 1].gradient = signal.colwise().sum();
    if (layer > 0)
      signal = (signal * parameters_[2 * layer].value.transpose()).cwiseProduct(gates[layer - 1]);
  }
  return loss;
}

void Adam::update(std::vector<Parameter>& parameters) {
  constexpr float first_decay = 0.9F;
  constexpr float second_decay = 0.999F;
  constexpr float epsilon = 1e-8F;
  const auto count = static_cast<float>(++updates);
  const float first_correction = 1 - std::pow(first_decay, count);
  const float second_correction = 1 - std::pow(second_decay, count);
  for (Parameter& parameter : parameters) {
    auto first = parameter.first_moment.array();
    auto second = parameter.second_moment.array();
    first = first_decay * first + (1 - first_decay) * parameter.gradient.array();
    second = second_decay * second + (1 - second_decay) * parameter.gradient.array().square();
    parameter.value.array() -=
        learning_rate * (first / first_correction) / ((second / second_correction).sqrt() + epsilon);
  }
}

}  // namespace trainer
