// What a kind of storage keeps of a journal when the job dies or the power fails, and how it differs from a
// local disk while the job runs.
//
// The journal says what the job did, whatever the storage, and rebuild.h puts any state onto the real disk.
// So a model is only the step between them. To add one, define `const StorageModel& NAME_model()` in a new
// file, and give it a line in storage_model.cc.
#pragma once

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/checkpoint/storage/storage_settings.h"

namespace derail {

// What one node sees of the others' work. supervisor/mounts/ carries it out.
struct MountRules {
  // When other nodes see what has been written.
  enum class Publishing { at_once, at_sync_or_close, at_close };

  bool is_node_local = false;
  bool caches_lookups = false;  // Attributes, and that a name is absent.
  bool caches_listings = false;
  bool refreshes_folders = false;  // A node's own change makes it forget all that it knew of that folder.
  Publishing publishing = Publishing::at_once;
  bool holds_objects = false;          // Until then they see the old file or none, rather than a short one.
  bool refuses_second_writer = false;  // At its sync or close.
  bool renames_file_by_file = false;   // A folder, if it does not refuse that.
  bool may_lose_replies = false;       // So that a rename succeeds and seems to fail.
};

// A call on a mount, as far as a refusal depends on it.
struct MountCall {
  enum class Kind {
    other,
    open_to_read,
    open_to_write,
    write,
    resize,
    rename,
    link,
    symlink,
    remove,
    set_attributes
  };

  Kind kind = Kind::other;
  bool exists = false;
  bool is_folder = false;
  bool is_empty = false;
  bool empties_the_file = false;
  bool is_at_the_end = false;     // Of the file, for a write.
  bool is_being_written = false;  // On this node.
  bool was_synced = false;        // Since this node has opened it.
};

struct Refusal {
  int error = 0;
  std::string property;  // "it has no rename"
};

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

  virtual MountRules rules() const { return {}; }
  virtual std::optional<Refusal> refusal_of(const MountCall& /*call*/,
                                            const StorageSettings& /*settings*/) const {
    return std::nullopt;
  }
};

const std::vector<const StorageModel*>& storage_models();

// Throws an InputError if there is none of that name.
const StorageModel& storage_model(std::string_view name);

}  // namespace derail
