// The files and folders that a part of a journal leaves behind, as a value. Nothing here touches a real disk.
#pragma once

#include <functional>
#include <map>

#include "derail/checkpoint/storage/journal.h"
#include "derail/inject/fault.h"

namespace derail {

// Where a journal is cut off, and how.
struct Cut {
  size_t operations = 0;          // These have happened.
  std::optional<uint64_t> bytes;  // And this much of the next, which is a write.
  Loss lose = Loss::nothing;
  std::string only;       // A glob: other files keep their data.
  size_t names_kept = 0;  // How many of the oldest unsynced directory changes survive.

  bool operator==(const Cut&) const = default;
};

struct DiskState {
  struct Node {
    std::map<std::string, NodeId> entries;
    std::vector<DataChange> data;  // Since it was last empty.
    size_t unsynced = 0;           // How many changes of its data a power loss could have taken.
    std::optional<uint32_t> mode;  // If it has changed.
    int64_t modified = 0;
    int64_t changed = 0;  // When it was last touched in any way.

    uint64_t size() const;
    void apply(const DataChange& change);
  };

  std::vector<Node> nodes;    // As in the journal.
  size_t unsynced_names = 0;  // How many directory changes a power loss could have undone.

  void apply_names(const FileOperation& operation);
};

// As the journal's storage model has it (storage_model.h).
DiskState state_at(const Journal& journal, const Cut& cut);

// Before the journal's first operation.
DiskState initial_state(const Journal& journal);

// `size` bytes of a write, after its first `skipped`.
DataChange part_of(DataChange write, uint64_t skipped, uint64_t size);

// Every entry that a root leads to, a folder before what is in it.
void for_each_entry(const Journal& journal, const DiskState& state,
                    const std::function<void(const Path&, NodeId)>& visit);

// Equal for files that were written alike.
uint64_t digest_of_content(const DiskState::Node& file);

uint64_t digest_of(std::string_view bytes, uint64_t earlier);

}  // namespace derail
