#pragma once

#include "derail/checkpoint/storage/storage_model.h"

namespace derail {

// Whether the operation's file is closed before the next change. That shows only with the next one, so at the
// journal's end it is assumed.
bool is_closed_after(const std::vector<FileOperation>& operations, size_t index);

// The other models build on it, since the job's other files are on a local disk whatever its checkpoints are
// on. Where their rules say that a close publishes a file, that makes it durable too, and so is each change
// of a name.
class LocalDisk : public StorageModel {
 public:
  std::string_view name() const override { return "local"; }
  DiskState state_at(const Journal& journal, const Cut& cut) const override;
  std::vector<Loss> possible_losses(bool has_unsynced_data, bool has_unsynced_names) const override;
};

}  // namespace derail
