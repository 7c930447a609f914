// The data-parallel training loop.
#pragma once

#include "derail/checkpoint/callbacks.h"
#include "network.h"
#include "options.h"

namespace trainer {

// Starts from fresh weights, so all that a second Trainer knows of the first comes from the backup.
class Trainer {
 public:
  explicit Trainer(const Options& options);

  void fit();

 private:
  derail::State weights();
  derail::State resumable_state();
  void train_epoch(derail::Position& position, const std::vector<derail::Callback*>& callbacks);
  float train_step(derail::Position& position);

  Options options_;
  Dataset data_;
  Network network_;
  Adam optimizer_;
  Generator dropout_generator_;
};

}  // namespace trainer
