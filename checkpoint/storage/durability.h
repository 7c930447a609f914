// Which of a journal's first operations a power loss cannot take back (docs/disk.md).
#pragma once

#include <deque>
#include <map>

#include "derail/checkpoint/storage/journal.h"

namespace derail {

struct PendingChange {
  DataChange change;
  bool is_durable = false;
};

// `size` bytes of a write, after its first `skipped`.
DataChange part_of(DataChange write, uint64_t skipped, uint64_t size);

class Durability {
 public:
  Durability(const Journal& journal, size_t count);

  bool is_name_durable(size_t index) const { return index < all_durable_until_ || is_name_durable_[index]; }

  // By a sync of the whole file.
  bool is_data_durable(size_t index, NodeId node) const;

  // Cuts a file's changes, each with its operation's index, at the edges of the ranges that were synced after
  // it.
  std::vector<PendingChange> split(NodeId node,
                                   const std::vector<std::pair<size_t, DataChange>>& changes) const;

 private:
  struct WriteBack {
    FileRange range;
    bool has_failed = false;
  };

  void add(size_t index);
  void settle(size_t first);

  const std::vector<FileOperation>& operations_;
  std::vector<bool> is_name_durable_;
  std::vector<size_t> data_durable_until_;
  size_t all_durable_until_ = 0;
  std::vector<std::optional<size_t>> named_by_;
  std::vector<std::deque<size_t>> pending_;  // By folder.

  // Syncs of ranges, failed syncs and all syncs after one of those, by the first operation that each does not
  // cover.
  std::map<NodeId, std::multimap<size_t, WriteBack>> write_backs_;
  std::map<NodeId, size_t> first_failed_;  // The first operation that a failed sync has covered.
};

}  // namespace derail
