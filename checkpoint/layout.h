// A store's folder on disk (docs/formats.md), as one process sees it.
//
// Invariant: a folder named step-N was complete and durable when it got that name, and loses the name before
// anything in it is removed. Everything on its way in or out is named .partial-N or .retired-N.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "derail/checkpoint/errors.h"
#include "derail/checkpoint/shard.h"

namespace derail {

struct Manifest {
  std::string model;
  int64_t step = 0;
  std::vector<Digest> shards;  // By rank.
};

Path checkpoint_folder(const Path& store, int64_t step);
Path staging_folder(const Path& store, int64_t step);
Path shard_file(const Path& folder, size_t rank);

// The steps of the published checkpoints, oldest first. None if the store is absent.
std::vector<int64_t> published_steps(const Path& store);

// The step that a folder is named for, if it is named like a checkpoint.
std::optional<int64_t> step_of_folder(const Path& folder);

// Both throw DamagedCheckpoint for damage, and other Errors for what says nothing about the checkpoint,
// such as a lack of permission or a format that is too new.
Manifest read_manifest(const Path& folder);
void verify_shard(const Path& folder, const Manifest& manifest, size_t rank);

// Turns the staging folder, with all its shards synced, into the checkpoint. Replaces one of the same step.
void publish(const Path& store, const Manifest& manifest);
void retire(const Path& store, int64_t step);

// Removes what interrupted saves and removals left. No save may be under way.
void remove_debris(const Path& store);

}  // namespace derail
