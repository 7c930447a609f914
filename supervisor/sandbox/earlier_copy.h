// The job's folder as the last run has left it. Its unchanged files are moved into the next, and not copied
// again.
//
// A file is unchanged if its ctime is older than a stamp that was made before that run. No call can set a
// ctime, and every change to a file's content, names, owner or mode renews it.
#pragma once

#include <sys/stat.h>

#include <map>
#include <set>

#include "derail/core/files.h"

namespace derail {

class EarlierCopy {
 public:
  // Moves `folder` into `place`, if the last copy was finished. Otherwise it has no files.
  EarlierCopy(const Path& folder, Path place);

  // Each folder of the next copy is announced once it is made, before what is in it. Names are relative.
  void enter(const Path& name, const Path& destination);

  // False unless the file is as it was copied, and the original is too.
  bool move_if_unchanged(const Path& name, const struct stat& original, const Path& destination) const;

  // Once the next copy is whole. Removes the rest of this one.
  void finish(off_t copied_bytes) const;

 private:
  Path files() const { return place_ / "files"; }
  Path list_of_folders() const { return place_ / "folders"; }
  Path stamp() const { return place_ / "stamp"; }

  Path place_;
  int64_t stamped_ = 0;
  std::map<Path, uint64_t> inodes_;  // Of this copy's folders, as they were made.
  std::map<Path, uint64_t> next_inodes_;
  std::set<Path> intact_folders_;
};

// That of a copy of a file with this mode.
inline mode_t mode_of_copy(mode_t original) { return (original & ACCESSPERMS) | S_IRUSR; }

}  // namespace derail
