// Reads the bytes that a journal's operations refer to, and keeps large ones from being stored twice.
//
// They lie in the journal's file of bytes, unless a file that is kept anyway has them too. Then that range is
// a hole, and a list beside the journal says where it has gone.
#pragma once

#include <functional>
#include <map>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/descriptor.h"

namespace derail {

class StoredContent {
 public:
  explicit StoredContent(const Journal& journal);

  // Where the bytes of a write are, in their order. It must not be one of zeros.
  void for_each_piece(const DataChange& write,
                      const std::function<void(int file, off_t offset, uint64_t size)>& visit) const;

  struct MovedRange {
    uint64_t size = 0;
    Path file;
    uint64_t offset = 0;
  };
  using MovedRanges = std::map<int64_t, MovedRange>;  // By where they were.

 private:
  struct Source {
    ScopedFd file;
    MovedRanges moved;
  };

  static Source open_source(const Path& bytes);

  Source own_;
  Source shared_;
};

// `snapshot` has files of `state` under their absolute paths, and nothing may change those from now on.
// Nothing may read the journal's bytes meanwhile.
void move_bytes_to_snapshot(const Journal& journal, const DiskState& state, const Path& snapshot);

}  // namespace derail
