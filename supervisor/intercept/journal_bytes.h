// Keeps the bytes that a journal's operations refer to, in one file beside it.
#pragma once

#include "derail/checkpoint/storage/journal.h"
#include "derail/core/descriptor.h"
#include "derail/supervisor/job/run_options.h"

namespace derail {

class JournalBytes {
 public:
  // Without a `file` nothing is kept, and only digests are taken, if the options ask for those.
  JournalBytes(const Path& file, const FileCallOptions& options);

  bool are_kept() const { return static_cast<bool>(file_); }
  bool have_digests() const { return have_digests_; }

  // That of an earlier journal, which the changes marked `is_shared` refer to.
  Path shared_file() const { return earlier_ ? earlier_->file : Path(); }

  // Reads the range back from the open `source`. A large one that the earlier journal has is not kept again.
  DataChange store(int source, NodeId node, uint64_t offset, uint64_t size);

  // The content of a file that the run began with, if it was built from the earlier journal.
  std::optional<std::vector<DataChange>> built_content_of(const Path& path, NodeId node) const;
  void forget_built_files() { built_ = nullptr; }

 private:
  uint64_t read_back(int source, const DataChange& range, bool keeps);  // Returns its digest.

  ScopedFd file_;
  int64_t size_ = 0;
  bool have_digests_;
  std::shared_ptr<const StoredBytes> earlier_;
  std::shared_ptr<const BuiltFiles> built_;
};

}  // namespace derail
