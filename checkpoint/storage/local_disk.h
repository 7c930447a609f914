#pragma once

#include "derail/checkpoint/storage/storage_model.h"

namespace derail {

// The other models build on it, since the job's other files are on a local disk whatever its checkpoints are
// on. Where their rules say that a close publishes a file, that makes it durable too, and so is each change
// of a name.
class LocalDisk : public StorageModel {
 public:
  std::string_view name() const override { return "local"; }
  DiskState state_at(const Journal& journal, const Cut& cut) const override;
  std::vector<Loss> possible_losses(bool has_unsynced_data, bool has_unsynced_names) const override;
};

// An object is replaced whole or not at all, so a power loss takes all of an open file's changes or none.
class BucketMount : public LocalDisk {
 public:
  DiskState state_at(const Journal& journal, const Cut& cut) const override {
    Cut whole = cut;
    if (cut.lose != Loss::nothing) whole.lose = Loss::all;
    return LocalDisk::state_at(journal, whole);
  }

  std::vector<Loss> possible_losses(bool has_unsynced_data, bool has_unsynced_names) const override {
    return std::vector(has_unsynced_data || has_unsynced_names ? 1 : 0, Loss::all);
  }
};

}  // namespace derail
