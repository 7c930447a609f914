// Sharded checkpoints in a folder that all ranks share.
//
// Every method is collective, and throws on all ranks or on none. Whenever the job dies or the power fails,
// the folder holds whole checkpoints only, among them the last one that was reported saved. One job at a
// time may write to a folder.
//
// Points: save-begin, save-writing (the shard is incomplete), save-written, save-publish (chief only), saved,
// restore-begin, resumed, remove-begin.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <set>

#include "derail/checkpoint/state.h"

namespace derail {

struct Manifest;

class CheckpointStore {
 public:
  // Keeps the newest `keep` checkpoints. Touches nothing yet.
  explicit CheckpointStore(Path folder, size_t keep = 2);

  // Waits for this rank's thread. A background save that was not finished is not published.
  ~CheckpointStore();

  // Loads the newest intact checkpoint and returns its step, or nothing if there is no checkpoint at all.
  // Says on standard error which ones it skipped. Throws StateMismatch for another model's state, and
  // DamagedCheckpoint if all are damaged: starting afresh is the user's decision.
  std::optional<int64_t> restore(const State& state);

  // Durable on return.
  void save(int64_t step, const State& state);

  // Finishes the previous save, copies the state and returns. Call `advance` now and then, or `finish`.
  void save_in_background(int64_t step, const State& state);

  // Moves a background save on if all ranks are ready, without waiting for the disk.
  void advance();

  // Waits until a background save is durable.
  void finish();

  // Removes the checkpoints, oldest first, and then the folder if nothing else is in it.
  void remove_all();

 private:
  enum class Stage { idle, writing, publishing };

  void begin(int64_t step, const State& state, std::launch how);
  void complete_stage();
  void publish_and_rotate() const;
  bool try_restore(int64_t step, const State& state);

  Path folder_;
  size_t keep_;
  std::set<int64_t> damaged_;

  // While `work_` runs, it alone uses `snapshot_`, `manifest_` and `damaged_`.
  Stage stage_ = Stage::idle;
  std::launch how_ = std::launch::deferred;
  Snapshot snapshot_;
  std::unique_ptr<Manifest> manifest_;
  std::future<void> work_;
};

}  // namespace derail
