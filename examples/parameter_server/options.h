// The command line of derail-ps, which servers and trainers share.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace parameter_server {

using Values = std::map<int64_t, float>;  // Weights or gradients, by key.

inline constexpr int64_t dense_features = 8;

enum class Mode {
  sync,        // A step is applied once every trainer has sent it.
  half_async,  // A trainer waits for its own gradients to be applied, and not for the others'.
  async,       // Gradients queue up, and are merged and sent in the background.
};

enum class Bug { none, forget_sparse, lose_gradients, no_deadline, short_patch };

struct Options {
  Mode mode = Mode::sync;
  Bug bug = Bug::none;
  std::string data_file = "clicks.txt";
  bool streams_data = false;
  int64_t steps = 60;
  int64_t save_every = 10;
  std::chrono::milliseconds deadline{5000};
  size_t queue_size = 4;
  size_t most_merged = 3;
  std::string checkpoints = "ckpt";
  std::string exports;             // A folder that gets each kind of save.
  std::vector<std::string> loads;  // Folders, in order.
};

void serve(const Options& options);
void train(const Options& options);

}  // namespace parameter_server
