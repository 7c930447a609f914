// A classifier with two hidden layers, ReLU and dropout.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "activation.h"
#include "batch_norm.h"
#include "options.h"
#include "random.h"

namespace trainer {

struct Parameter {
  std::string name;
  Matrix value;
  Matrix gradient;
  Matrix first_moment;
  Matrix second_moment;
};

// This rank's part: the sum over the ranks is the mean over the whole batch.
struct Score {
  float loss = 0;
  float accuracy = 0;
};

class Network {
 public:
  explicit Network(const Options& options);

  // For each layer its weights, then its biases.
  std::vector<Parameter>& parameters() { return parameters_; }

  // There is no dropout without a generator.
  Score forward(const Batch& batch, Generator* dropout_generator);

  // Sets this rank's part of the last batch's gradients, times `loss_scale`.
  void backward(float loss_scale);

  // Of the last hidden layer.
  const Matrix& activations() const { return inputs_.back(); }

 private:
  static constexpr size_t layers = 3;

  void round_to_precision(Matrix& signal) const;

  std::vector<Parameter> parameters_;
  float dropout_;
  bool is_half_precision_;
  Activation activation_;
  std::optional<BatchNorm> norm_;  // After the first layer.

  // Of the last batch.
  std::array<Matrix, layers> inputs_;
  std::array<Matrix, layers> gates_;  // What ReLU and dropout multiply each hidden unit's gradient by.
  Matrix score_gradient_;
};

}  // namespace trainer
