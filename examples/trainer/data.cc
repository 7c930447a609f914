#include "data.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "random.h"

namespace trainer {

Dataset::Dataset(uint64_t seed, int64_t samples, int64_t batch_size) : seed_(seed), batch_size_(batch_size) {
  Generator generator = make_generator(seed, Purpose::data);
  all_.inputs.resize(samples, features);
  for (int sample = 0; sample < samples; ++sample) {
    const int label = sample % classes;
    const float radius = uniform(generator);
    const float turns = static_cast<float>(label) / classes + 0.4F * radius + 0.08F * uniform(generator);
    const float angle = 2 * std::numbers::pi_v<float> * turns;
    all_.inputs.row(sample) << radius * std::cos(angle), radius * std::sin(angle);
    all_.labels.push_back(label);
  }
}

Batch Dataset::batch(int64_t epoch, int64_t index, int rank, int world_size) const {
  const int64_t samples = all_.inputs.rows();
  std::vector<int> order(samples);
  std::iota(order.begin(), order.end(), 0);
  Generator generator = make_generator(seed_, Purpose::shuffle, epoch);
  for (size_t last = samples - 1; last > 0; --last) std::swap(order[last], order[generator() % (last + 1)]);

  const int64_t begin = index * batch_size_;
  const int64_t end = std::min(begin + batch_size_, samples);
  std::vector<int> chosen;
  Batch batch;
  for (int64_t place = begin + rank; place < end; place += world_size) {
    chosen.push_back(order[place]);
    batch.labels.push_back(all_.labels[order[place]]);
  }
  batch.inputs = all_.inputs(chosen, Eigen::all);
  return batch;
}

}  // namespace trainer
