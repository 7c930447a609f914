// The files that some node is writing on a shared mount, and what the other nodes see of them meanwhile.
#pragma once

#include <map>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/supervisor/mounts/mount_view.h"

namespace derail {

class OpenFiles {
 public:
  struct Writer {
    int node = 0;
    pid_t process = 0;
    uint64_t published = 0;  // This many of its first bytes.
    Path snapshot;           // What others see, once that has been copied.
    bool is_new = false;
    bool has_written = false;
    bool was_synced = false;
    bool was_overtaken = false;  // Another node has published the same file since.
  };

  // Snapshots go into `scratch`, which is removed with this object.
  OpenFiles(MountRules rules, Path scratch) : rules_(rules), scratch_(std::move(scratch)) {}
  OpenFiles(const OpenFiles&) = delete;
  ~OpenFiles() { remove_tree(scratch_); }

  // All come before the call.
  void note_open(const MountAccess& access);
  void note_sync(const MountAccess& access);
  void note_close(const MountAccess& access);
  void note_rename(const Path& from, const Path& to);

  // Null unless that node has the file open.
  Writer* writer_on(int node, const Path& path);

  // The file itself, a snapshot, or an empty path if the node does not see it yet.
  Path seen_by(int node, const Path& path);
  bool is_hidden_from(int node, const Path& path);

 private:
  Writer* other_writer(int node, const Path& path);
  Path copy_of(const Path& path, uint64_t size);

  MountRules rules_;
  Path scratch_;
  int snapshots_ = 0;
  std::map<Path, std::map<int, Writer>> writers_;  // The last on each node. It may have closed the file.
};

}  // namespace derail
