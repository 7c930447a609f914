// Checkpointing as callbacks of a training loop. Every rank calls every hook, in the same order.
#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

#include "derail/checkpoint/store.h"

namespace derail {

// Where training stands: what comes next.
struct Position {
  int64_t epoch = 0;
  int64_t batch = 0;  // Batches finished in this epoch.
  int64_t step = 0;   // Batches finished in all.
};

class Callback {
 public:
  virtual ~Callback() = default;

  // May move `position`, and the loop has to go on from there.
  virtual void on_train_begin(Position& /*position*/) {}
  virtual void on_epoch_begin(const Position& /*position*/) {}

  // `position` has already moved past the step, or on to batch 0 of the next epoch.
  virtual void on_step_end(const Position& /*position*/) {}
  virtual void on_epoch_end(const Position& /*position*/) {}

  // Only after success.
  virtual void on_train_end(const Position& /*position*/) {}
};

// Thrown on all ranks once the state has been saved after a SIGTERM. Exit, and expect to be restarted.
class Preempted : public Error {
 public:
  using Error::Error;
};

struct BackupOptions {
  int64_t every_steps = 0;  // 0: at the end of each epoch.
  size_t keep = 2;
  bool in_background = false;
  bool save_on_preemption = true;  // Handles SIGTERM for as long as the callback lives.
};

// Makes training resumable. Put it last, so that the backup goes only after all other callbacks have
// succeeded, and an epoch counts as done only after they have seen its end.
class BackupAndRestore : public Callback {
 public:
  // The position is saved along with `state`.
  BackupAndRestore(Path folder, State state, BackupOptions options = {});
  ~BackupAndRestore() override;

  void on_train_begin(Position& position) override;
  void on_step_end(const Position& position) override;
  void on_epoch_end(const Position& position) override;
  void on_train_end(const Position& position) override;

 private:
  void save(const Position& position, bool in_background);

  BackupOptions options_;
  Position stored_position_;
  State state_;
  CheckpointStore store_;
  std::optional<struct sigaction> previous_handler_;
};

// The chief writes `state` to one safetensors file after each epoch, atomically. The file stays.
class ModelCheckpoint : public Callback {
 public:
  ModelCheckpoint(Path file, State state) : file_(std::move(file)), state_(std::move(state)) {}

  void on_epoch_end(const Position& position) override;

 private:
  Path file_;
  State state_;
};

}  // namespace derail
