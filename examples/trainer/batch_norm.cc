#include "batch_norm.h"

#include "derail/worker/worker.h"

namespace trainer {

Matrix BatchNorm::means_of(const Matrix& first, const Matrix& second) const {
  Matrix sums(3, first.cols());
  sums.row(0) = first.colwise().sum();
  sums.row(1) = second.colwise().sum();
  sums.row(2).setConstant(static_cast<float>(first.rows()));
  if (is_synchronised_) derail::Worker::current().all_reduce(values_of(sums));
  return sums.topRows(2) / std::max(sums(2, 0), 1.0F);
}

void BatchNorm::forward(Matrix& signal) {
  constexpr float epsilon = 1e-3F;
  const Matrix means = means_of(signal, signal.cwiseAbs2());
  inverse_deviation_ = ((means.row(1) - means.row(0).cwiseAbs2()).array().max(0) + epsilon).rsqrt();
  normalised_ = signal = (signal.rowwise() - means.row(0)) * inverse_deviation_.asDiagonal();
}

void BatchNorm::backward(Matrix& gradient) const {
  const Matrix means = means_of(gradient, gradient.cwiseProduct(normalised_));
  gradient = ((gradient.rowwise() - means.row(0)) - normalised_ * means.row(1).asDiagonal()) *
             inverse_deviation_.asDiagonal();
}

}  // namespace trainer
