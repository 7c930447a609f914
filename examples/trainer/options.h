// The reference trainer's command line.
#pragma once

#include <cstdint>
#include <string>

#include "derail/checkpoint/callbacks.h"

namespace trainer {

// Typical recovery bugs, planted on request so that derail can be seen to catch them.
enum class Bug {
  none,
  forget_optimizer,      // Adam's moments are not in the backup.
  forget_random_state,   // Nor is the generator behind dropout.
  forget_data_position,  // A resumed epoch starts again at its first batch.
  never_resume,          // The backup is thrown away at the start.
  keep_backup,           // The backup outlives a successful run.
  forget_loss_scale,
  ignore_overflow,    // A step with gradients that are not finite is applied all the same.
  stop_without_data,  // A rank leaves the epoch when its own data has run out.
};

enum class Method { sgd, adagrad, adam };
enum class Normalisation { none, local, synchronised };

struct Options {
  int64_t epochs = 4;
  int64_t samples = 256;
  int64_t steps_per_epoch = 0;  // 0: until the data runs out.
  int64_t batch_size = 32;      // Over all ranks.
  float learning_rate = 0.01F;
  Method method = Method::adam;
  Normalisation batch_norm = Normalisation::none;
  bool mixed_precision = false;
  std::string operator_library;
  std::string recording;
  bool evaluates = false;
  float dropout = 0.1F;
  uint64_t seed = 0;
  std::string backup_folder = "ckpt/backup";
  std::string model_file = "model.safetensors";
  derail::BackupOptions backup;
  bool survive_interruption = false;
  Bug bug = Bug::none;
};

// Exits on --help and on a mistake.
Options parse_options(int argc, char** argv);

}  // namespace trainer
