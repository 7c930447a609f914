#pragma once

#include "derail/checkpoint/storage/storage_model.h"

namespace derail {

// The index of the first change after `count` operations, or the journal's size.
size_t next_change(const std::vector<FileOperation>& operations, size_t count);

// A cut on a mount comes once its last operation's file is closed, if that is before the next change. These
// are the files that are closed from that operation to then. At a journal's end they are all closed, and a
// FileOp::close marks the very moment of a power loss.
std::vector<NodeId> closed_at_cut(const std::vector<FileOperation>& operations, size_t count);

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
