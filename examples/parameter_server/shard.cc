#include "shard.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "derail/checkpoint/state.h"
#include "derail/core/descriptor.h"

namespace parameter_server {
namespace {

constexpr float learning_rate = 2;
constexpr size_t cached_rows = 10;

struct Columns {
  explicit Columns(size_t rows) : keys(rows), hits(rows), last_steps(rows), weights(rows) {}

  derail::State state() {
    derail::State state("clicks");
    state.add("keys", std::span(keys));
    state.add("hits", std::span(hits));
    state.add("last_steps", std::span(last_steps));
    state.add("weights", std::span(weights));
    return state;
  }

  std::vector<int64_t> keys;
  std::vector<int64_t> hits;
  std::vector<int64_t> last_steps;
  std::vector<float> weights;
};

}  // namespace

float Shard::weight(int64_t key) const { return rows_.contains(key) ? rows_.at(key).weight : 0; }

void Shard::apply(const Values& gradients, int64_t step) {
  for (const auto& [key, gradient] : gradients) {
    Row& row = rows_[key];
    row = {row.weight - learning_rate * gradient, row.hits + 1, std::max(row.last_step, step)};
  }
}

void Shard::save(const derail::Path& folder, const std::string& part, int64_t since_step) const {
  std::vector<std::pair<int64_t, Row>> chosen(rows_.begin(), rows_.end());
  std::erase_if(chosen, [&](const auto& entry) {
    const bool is_dense = entry.first < dense_features;
    return part == "patch" ? entry.second.last_step <= since_step
                           : part != "whole" && is_dense != (part == "dense");
  });
  if (part == "cache") {
    std::stable_sort(chosen.begin(), chosen.end(), [](const auto& left, const auto& right) {
      return left.second.hits > right.second.hits;
    });
    chosen.resize(std::min(chosen.size(), cached_rows));
  }
  Columns columns(chosen.size());
  for (size_t index = 0; index < chosen.size(); ++index) {
    const auto& [key, row] = chosen[index];
    columns.keys[index] = key;
    columns.hits[index] = row.hits;
    columns.last_steps[index] = row.last_step;
    columns.weights[index] = row.weight;
  }
  derail::make_directories_durably(folder);
  const derail::Path file = folder / fmt::format("part-{}.safetensors", index_);
  derail::replace_file_durably(file, [&](int fd) {
    derail::write_safetensors(columns.state().snapshot().tensors,
                              [&](std::string_view bytes) { derail::write_all(fd, bytes, file.native()); });
  });
}

void Shard::load(const derail::Path& folder) {
  const std::vector<derail::Path> files = derail::expand_glob(folder, "part-*.safetensors");
  if (files.empty()) throw derail::Error(folder.native() + " holds no table");
  for (const derail::Path& file : files) {
    Columns columns(
        derail::read_safetensors_index(derail::open_file(file, O_RDONLY).get(), file).at("keys").shape.at(0));
    columns.state().load(file);
    for (size_t index = 0; index < columns.keys.size(); ++index) {
      if (columns.keys[index] % servers_ == index_)
        rows_[columns.keys[index]] = {columns.weights[index], columns.hits[index], columns.last_steps[index]};
    }
  }
}

}  // namespace parameter_server
