#include "network.h"

#include <cmath>

namespace trainer {
namespace {

constexpr std::array<int, 4> widths = {Dataset::features, 32, 32, Dataset::classes};

Parameter make_parameter(std::string name, int rows, int columns) {
  const Matrix zero = Matrix::Zero(rows, columns);
  return {std::move(name), zero, zero, zero, zero};
}

// Turns scores into the gradient of the summed cross-entropy, and returns that sum and the count of hits.
Score cross_entropy(Matrix& scores, const std::vector<int>& labels) {
  Score sum;
  for (Eigen::Index sample = 0; sample < scores.rows(); ++sample) {
    auto row = scores.row(sample).array();
    sum.accuracy += row[labels[sample]] == row.maxCoeff() ? 1 : 0;
    row = (row - row.maxCoeff()).exp();
    row /= row.sum();
    sum.loss -= std::log(row[labels[sample]]);
    row[labels[sample]] -= 1;
  }
  return sum;
}

}  // namespace

Network::Network(const Options& options)
    : dropout_(options.dropout),
      is_half_precision_(options.mixed_precision),
      activation_(options.operator_library) {
  if (options.batch_norm != Normalisation::none)
    norm_.emplace(options.batch_norm == Normalisation::synchronised);
  Generator generator = make_generator(options.seed, Purpose::weights);
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::string name = "layer" + std::to_string(layer);
    parameters_.push_back(make_parameter(name + ".weight", widths[layer], widths[layer + 1]));
    const float bound = std::sqrt(6.0F / static_cast<float>(widths[layer]));
    for (float& weight : parameters_.back().value.reshaped()) weight = bound * (2 * uniform(generator) - 1);
    parameters_.push_back(make_parameter(name + ".bias", 1, widths[layer + 1]));
  }
}

// The weights stay in full precision. What flows between the layers does not.
void Network::round_to_precision(Matrix& signal) const {
  if (is_half_precision_) signal = signal.cast<Eigen::half>().cast<float>();
}

Score Network::forward(const Batch& batch, Generator* dropout_generator) {
  Matrix signal = batch.inputs;
  for (size_t layer = 0; layer < layers; ++layer) {
    inputs_[layer] = signal;
    signal = inputs_[layer] * parameters_[2 * layer].value;
    // Normalising would take a bias out again.
    if (layer == 0 && norm_) norm_->forward(signal);
    signal.rowwise() += parameters_[2 * layer + 1].value.row(0);
    round_to_precision(signal);
    if (layer + 1 == layers) break;
    gates_[layer] = activation_.apply(signal);
    if (dropout_generator == nullptr) continue;
    Matrix kept = signal;
    for (float& factor : kept.reshaped())
      factor = uniform(*dropout_generator) >= dropout_ ? 1 / (1 - dropout_) : 0;
    gates_[layer].array() *= kept.array();
    signal.array() *= kept.array();
  }
  const auto size = static_cast<float>(batch.size_over_all_ranks);
  const Score sum = cross_entropy(signal, batch.labels);
  score_gradient_ = signal / size;
  return {sum.loss / size, sum.accuracy / size};
}

void Network::backward(float loss_scale) {
  Matrix signal = score_gradient_ * loss_scale;
  for (size_t layer = layers; layer-- > 0;) {
    round_to_precision(signal);
    parameters_[2 * layer + 1].gradient = signal.colwise().sum();
    if (layer == 0 && norm_) norm_->backward(signal);
    parameters_[2 * layer].gradient.noalias() = inputs_[layer].transpose() * signal;
    if (layer > 0)
      signal = (signal * parameters_[2 * layer].value.transpose()).cwiseProduct(gates_[layer - 1]);
  }
}

}  // namespace trainer
