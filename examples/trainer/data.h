// Points on three interleaved spirals, labelled by their spiral.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <span>
#include <vector>

namespace trainer {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline std::span<float> values_of(Matrix& matrix) {
  return {matrix.data(), static_cast<size_t>(matrix.size())};
}

struct Batch {
  Matrix inputs;  // A row per sample.
  std::vector<int> labels;
  int64_t size_over_all_ranks = 0;  // For the ranks to work out together.
};

class Dataset {
 public:
  static constexpr int features = 2;
  static constexpr int classes = 3;

  Dataset(uint64_t seed, int64_t samples, int64_t batch_size);

  // This rank's share, which is short or empty where the data runs out. The order depends on the seed and the
  // epoch alone, so a position is all that a backup needs of the data.
  Batch batch(int64_t epoch, int64_t index, int rank, int world_size) const;

 private:
  uint64_t seed_;
  int64_t batch_size_;
  Batch all_;
};

}  // namespace trainer
