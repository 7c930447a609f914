#include "clicks.h"

#include <fmt/core.h>

#include <cmath>
#include <random>
#include <set>
#include <sstream>

#include "derail/core/error.h"
#include "derail/core/files.h"

namespace parameter_server {
namespace {

constexpr int samples = 2000;
constexpr size_t held_out_samples = 400;
constexpr int64_t batch_size = 32;
constexpr int sparse_features = 60;
constexpr int sparse_per_sample = 3;

}  // namespace

// A line for each sample: its label, and then pairs of a key and a value.
void generate_clicks(const std::string& file) {
  std::mt19937 generator(1);
  const auto uniform = [&] { return static_cast<double>(generator()) / std::mt19937::max(); };
  std::string text;
  for (int sample = 0; sample < samples; ++sample) {
    Values features;
    for (int64_t key = 0; key < dense_features; ++key) features[key] = static_cast<float>(uniform() - 0.5);
    // A few keys are hot, and most are rare.
    for (int count = 0; count < sparse_per_sample; ++count)
      features[dense_features + static_cast<int64_t>(sparse_features * std::pow(uniform(), 3))] = 1;
    double score = 0;
    for (const auto& [key, value] : features) score += value * std::sin(2.4 * static_cast<double>(key));
    text += score > 0 ? '1' : '0';
    for (const auto& [key, value] : features) text += fmt::format(" {} {}", key, value);
    text += '\n';
  }
  derail::write_file(file, text);
}

ClickReader::ClickReader(const std::string& file, bool streams) : file_(file) {
  for (Sample sample; held_out_.size() < held_out_samples && read(sample);) held_out_.push_back(sample);
  first_sample_ = file_.tellg();
  if (file_.peek() == EOF) throw derail::Error(file + " has too few samples; `derail-ps generate` writes it");
  for (Sample sample; !streams && read(sample);) all_.push_back(sample);
}

bool ClickReader::read(Sample& sample) {
  std::string line;
  if (!std::getline(file_, line)) return false;
  std::istringstream fields(line);
  sample = {};
  fields >> sample.clicked;
  for (int64_t key = 0; fields >> key;) fields >> sample.features[key];
  return true;
}

Batch ClickReader::batch(int64_t number) {
  Batch batch;
  for (Sample sample; position_ < (number + 1) * batch_size; ++position_) {
    if (!all_.empty()) {
      sample = all_[position_ % all_.size()];
    } else if (!read(sample)) {
      file_.clear();
      file_.seekg(first_sample_);
      read(sample);
    }
    if (position_ >= number * batch_size) batch.push_back(sample);
  }
  return batch;
}

std::vector<int64_t> keys_of(const Batch& batch) {
  std::set<int64_t> keys;
  for (const Sample& sample : batch) {
    for (const auto& [key, value] : sample.features) keys.insert(key);
  }
  return {keys.begin(), keys.end()};
}

Fit fit_of(const Batch& batch, const Values& weights) {
  Fit fit;
  const auto size = static_cast<double>(batch.size());
  for (const Sample& sample : batch) {
    double score = 0;
    for (const auto& [key, value] : sample.features) score += value * weights.at(key);
    const double chance = 1 / (1 + std::exp(-score));
    fit.loss -= std::log(sample.clicked ? chance : 1 - chance) / size;
    fit.accuracy += (score > 0) == sample.clicked ? 1 / size : 0;
    for (const auto& [key, value] : sample.features)
      fit.gradients[key] += static_cast<float>((chance - (sample.clicked ? 1 : 0)) * value / size);
  }
  return fit;
}

}  // namespace parameter_server
