// A classifier with two hidden layers, ReLU and dropout, and the Adam optimizer that trains it.
#pragma once

#include <string>
#include <vector>

#include "data.h"
#include "random.h"

namespace trainer {

struct Parameter {
  std::string name;
  Matrix value;
  Matrix gradient;
  Matrix first_moment;
  Matrix second_moment;
};

class Network {
 public:
  Network(uint64_t seed, float dropout);

  // For each layer its weights, then its biases.
  std::vector<Parameter>& parameters() { return parameters_; }

  // Sets the gradients and returns the loss. Both are this rank's part: the sum over the ranks is the mean
  // over the whole batch.
  float backpropagate(const Batch& batch, Generator& dropout_generator);

 private:
  std::vector<Parameter> parameters_;
  float dropout_;
};

struct Adam {
  float learning_rate = 0;
  int64_t updates = 0;

  void update(std::vector<Parameter>& parameters);
};

}  // namespace trainer
