// What a kind of storage keeps of a journal when the job dies or the power fails.
//
// The journal says what the job did, whatever the storage, and rebuild.h puts any state onto the real disk.
// So a model is only the step between them. To add one, define `const StorageModel& NAME_model()` in a new
// file, and give it a line in storage_model.cc.
#pragma once

#include "derail/checkpoint/storage/disk_state.h"

namespace derail {

// A model has no state, so any thread may use it.
class StorageModel {
 public:
  virtual ~StorageModel() = default;

  virtual std::string_view name() const = 0;

  // What the next attempt finds. With `Loss::nothing` the job was only killed. Whatever the cut loses, the
  // state counts the changes that were still pending, in `unsynced` and `unsynced_names`.
  virtual DiskState state_at(const Journal& journal, const Cut& cut) const = 0;

  // The losses that are worth a trial of their own where such changes are pending.
  virtual std::vector<Loss> possible_losses(bool has_unsynced_data, bool has_unsynced_names) const = 0;
};

// Throws an InputError if there is none of that name.
const StorageModel& storage_model(std::string_view name);

}  // namespace derail
