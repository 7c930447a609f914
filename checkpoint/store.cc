#include "derail/checkpoint/store.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "derail/checkpoint/layout.h"
#include "derail/checkpoint/together.h"

namespace derail {
namespace {

// Ranks on a network file system can see different listings. The chief's counts.
std::vector<int64_t> agreed_steps(const Path& folder) {
  Worker& worker = Worker::current();
  std::vector<int64_t> steps;
  on_chief("list the checkpoints", [&] { steps = published_steps(folder); });
  size_t count = steps.size();
  worker.broadcast(std::as_writable_bytes(std::span(&count, 1)));
  steps.resize(count);
  worker.broadcast(std::as_writable_bytes(std::span(steps)));
  return steps;
}

void check_owner(const Path& folder, const Manifest& manifest, const std::string& model) {
  if (manifest.model == model) return;
  throw StateMismatch(
      fmt::format("{} holds the state of model '{}', not of '{}'", folder.native(), manifest.model, model));
}

// Rotation must never remove what a job that did not restore happens to find in its folder.
void check_store_owner(const Path& store, const std::string& model) {
  for (const int64_t step : published_steps(store)) {
    const Path folder = checkpoint_folder(store, step);
    try {
      check_owner(folder, read_manifest(folder), model);
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
}

}  // namespace

CheckpointStore::CheckpointStore(Path folder, size_t keep)
    : folder_(std::move(folder)), keep_(keep), manifest_(std::make_unique<Manifest>()) {
  if (keep == 0) throw Error("a checkpoint store must keep at least one checkpoint");
}

CheckpointStore::~CheckpointStore() {
  if (work_.valid() && how_ == std::launch::async) work_.wait();
}

bool CheckpointStore::try_restore(int64_t step, const State& state) {
  Worker& worker = Worker::current();
  const Path folder = checkpoint_folder(folder_, step);
  Path shard;
  bool intact = true;
  on_all_ranks("read its checkpoint", [&] {
    try {
      const Manifest manifest = read_manifest(folder);
      check_owner(folder, manifest, state.model());
      if (manifest.shards.empty() ||
          (std::ssize(manifest.shards) != worker.world_size() && !state.is_replicated())) {
        throw StateMismatch(fmt::format("{} was saved by {} ranks, and this job has {}", folder.native(),
                                        manifest.shards.size(), worker.world_size()));
      }
      const size_t index = worker.rank() % manifest.shards.size();
      shard = shard_file(folder, index);
      verify_shard(folder, manifest, index);
      state.check_fits(shard);
    } catch (const DamagedCheckpoint& damage) {
      fmt::print(stderr, "derail: skipping the damaged checkpoint of step {}: {}\n", step, damage.what());
      intact = false;
    }
  });
  if (count_ranks(!intact) > 0) return false;
  on_all_ranks("load its checkpoint", [&] { state.load(shard); });
  return true;
}

std::optional<int64_t> CheckpointStore::restore(const State& state) {
  finish();
  Worker& worker = Worker::current();
  worker.point("restore-begin");
  const std::vector<int64_t> steps = agreed_steps(folder_);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (try_restore(*step, state)) {
      worker.resumed(*step);
      return *step;
    }
    damaged_.insert(*step);
  }
  if (steps.empty()) return std::nullopt;
  throw DamagedCheckpoint(
      fmt::format("every checkpoint in {} is damaged; remove them to start afresh", folder_.native()));
}

void CheckpointStore::begin(int64_t step, const State& state, std::launch how) {
  finish();
  Worker& worker = Worker::current();
  worker.point("save-begin");
  int64_t chiefs_step = step;
  worker.broadcast(std::as_writable_bytes(std::span(&chiefs_step, 1)));
  on_all_ranks("begin a save", [&] {
    if (step < 0) throw Error("a checkpoint's step cannot be negative");
    if (step != chiefs_step)
      throw Error(fmt::format("this rank saves step {} and the chief step {}", step, chiefs_step));
    if (!worker.is_chief()) return;
    make_directories_durably(folder_);
    check_store_owner(folder_, state.model());
    remove_debris(folder_);
  });

  Snapshot snapshot = state.snapshot();
  if (how == std::launch::async) snapshot.detach(std::move(snapshot_));
  snapshot_ = std::move(snapshot);
  *manifest_ = {state.model(), step, std::vector<Digest>(worker.world_size())};
  how_ = how;
  stage_ = Stage::writing;
  work_ = std::async(how_, [this, &worker] {
    const Path staging = staging_folder(folder_, manifest_->step);
    make_directories_durably(staging);
    manifest_->shards[worker.rank()] = write_shard(shard_file(staging, worker.rank()), snapshot_.tensors,
                                                   [&] { worker.point("save-writing"); });
    worker.point("save-written");
  });
}

void CheckpointStore::publish_and_rotate() const {
  Worker::current().point("save-publish");
  publish(folder_, *manifest_);
  std::vector<int64_t> steps = published_steps(folder_);
  size_t kept = 0;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    // Intact checkpoints of later steps are not this run's to remove.
    const bool is_damaged = *step != manifest_->step && damaged_.contains(*step);
    if (is_damaged || (*step <= manifest_->step && ++kept > keep_)) retire(folder_, *step);
  }
}

void CheckpointStore::complete_stage() {
  Worker& worker = Worker::current();
  const Stage stage = std::exchange(stage_, Stage::idle);
  on_all_ranks(stage == Stage::writing ? "write its shard" : "publish the checkpoint", [&] {
    if (work_.valid()) work_.get();
  });
  if (stage == Stage::publishing) {
    damaged_.clear();
    worker.saved(manifest_->step);
    return;
  }
  // Each rank has filled in its own digest and left the others zero, so the sum gathers them.
  static_assert(sizeof(Digest) == 2 * sizeof(int64_t));
  worker.all_reduce(
      std::span(reinterpret_cast<int64_t*>(manifest_->shards.data()), 2 * manifest_->shards.size()));
  stage_ = Stage::publishing;
  if (worker.is_chief()) work_ = std::async(how_, [this] { publish_and_rotate(); });
}

void CheckpointStore::save(int64_t step, const State& state) {
  begin(step, state, std::launch::deferred);
  finish();
}

void CheckpointStore::save_in_background(int64_t step, const State& state) {
  begin(step, state, std::launch::async);
}

void CheckpointStore::advance() {
  if (stage_ == Stage::idle) return;
  const bool busy = work_.valid() && work_.wait_for(Duration::zero()) == std::future_status::timeout;
  if (count_ranks(busy) == 0) complete_stage();
}

void CheckpointStore::finish() {
  while (stage_ != Stage::idle) complete_stage();
}

void CheckpointStore::remove_all() {
  finish();
  Worker::current().point("remove-begin");
  Worker::current().barrier();
  on_chief("remove the checkpoints", [&] {
    for (const int64_t step : published_steps(folder_)) retire(folder_, step);
    remove_debris(folder_);
    rmdir(folder_.c_str());
  });
}

}  // namespace derail
