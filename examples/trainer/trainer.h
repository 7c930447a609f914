// The data-parallel training loop.
#pragma once

#include "derail/checkpoint/callbacks.h"
#include "optimizer.h"
#include "recording.h"

namespace trainer {

// Starts from fresh weights, so all that a second Trainer knows of the first comes from the backup.
class Trainer {
 public:
  explicit Trainer(const Options& options);

  void fit();
  void evaluate();  // One pass over the data, with the weights from the model's file.

 private:
  derail::State weights();
  derail::State resumable_state();
  std::optional<Batch> next_batch(const derail::Position& position) const;
  void train_epoch(derail::Position& position, const std::vector<derail::Callback*>& callbacks);
  float train_step(const Batch& batch, derail::Position& position);
  float finish_step(Score score, derail::Position& position);
  void write_recording() const;

  Options options_;
  Dataset data_;
  Network network_;
  Optimizer optimizer_;
  LossScale scale_;
  Generator dropout_generator_;
  Recording recording_;
};

}  // namespace trainer
