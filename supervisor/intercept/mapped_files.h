// Stores through shared memory maps. They make no system call, so they are found by comparing each mapped
// file with a copy of it whenever the job does make one.
#pragma once

#include <map>

#include "derail/supervisor/intercept/journal_recorder.h"

namespace derail {

class MappedFiles {
 public:
  struct Extent {
    uint64_t offset;
    uint64_t size;
  };
  struct Stores {
    NodeId node;
    Path path;
    std::vector<Extent> extents;  // The longest first.
  };

  // The copies have no names, and take their room from `folder`.
  explicit MappedFiles(Path folder) : folder_(std::move(folder)) {}

  // `link` is a file descriptor of `process` that is open for writing.
  void add(NodeId node, const Path& link, pid_t process, int tree);
  void clear() { files_.clear(); }
  bool empty() const { return files_.empty(); }

  // The watched file that is mapped at `address`, as a file descriptor of this process, and the offset there.
  std::optional<std::pair<int, uint64_t>> place_at(pid_t thread, uint64_t address) const;

  // What has changed in the files that the process tree has mapped. Each is found again until `update_copy`.
  std::vector<Stores> find_stores(int tree);
  int descriptor_of(NodeId node) const { return files_.at(node).file.get(); }

  // Takes back all but the first `kept` bytes of the longest extent.
  void undo(Stores& stores, uint64_t kept);

  // Copies what the operation has written, so that it is not taken for a store.
  void update_copy(const FileOperation& operation);

 private:
  struct File {
    ScopedFd file;
    ScopedFd copy;
    uint64_t inode = 0;
    std::map<pid_t, int> mappers;  // With their process trees.
  };

  static std::vector<Extent> differences(const File& mapped);

  Path folder_;
  std::map<NodeId, File> files_;
};

}  // namespace derail
