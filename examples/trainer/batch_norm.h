// Gives each unit a mean of 0 and a variance of 1 over the batch: over all ranks' samples if synchronised.
#pragma once

#include "data.h"

namespace trainer {

class BatchNorm {
 public:
  explicit BatchNorm(bool is_synchronised) : is_synchronised_(is_synchronised) {}

  void forward(Matrix& signal);
  void backward(Matrix& gradient) const;

 private:
  // The means of both over the batch, as two rows.
  Matrix means_of(const Matrix& first, const Matrix& second) const;

  bool is_synchronised_;
  Matrix normalised_;
  Eigen::RowVectorXf inverse_deviation_;
};

}  // namespace trainer
