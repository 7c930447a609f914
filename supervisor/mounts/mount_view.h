// What each node sees of the checkpoints' folder. A view only decides, and the MountWatch does it to the
// thread.
#pragma once

#include <sys/stat.h>

#include "derail/supervisor/intercept/decode.h"

namespace derail {

struct FolderEntry {
  std::string name;
  uint64_t inode = 0;
  uint8_t type = 0;

  bool operator==(const FolderEntry&) const = default;
};
std::vector<FolderEntry> entries_of_folder(const Path& folder);  // By name.

// For both forms of the call.
struct FileAttributes {
  struct stat plain {};
  struct statx extended {};
};

// The paths are absolute and without links, and are the same for every node.
struct MountAccess {
  const DecodedCall& call;
  pid_t process = 0;
  int node = 0;
  Path path;  // Or the file behind the call's file descriptor.
  Path destination;
};

// At most one of the first five. With none, the call goes on as it is.
struct MountAnswer {
  struct Replacement {
    CallKind kind =
        CallKind::other;  // A rename, a mkdir, or the removal of a folder. By default the same call.
    Path path;
    Path destination;
    bool is_one_step = false;  // The job's own call is made again afterwards.
  };

  int error = 0;
  int error_afterwards = 0;  // The call takes place all the same.
  std::optional<FileAttributes> attributes;
  std::optional<std::vector<FolderEntry>> entries;
  std::optional<Replacement> replacement;

  std::string property;      // Of the storage, if a local disk would have answered otherwise.
  bool is_moved_in = false;  // From a folder that may or may not be on the same mount.
};

// The checkpoints, which may be patterns.
class MountPlaces {
 public:
  explicit MountPlaces(std::vector<Path> places) : places_(std::move(places)) {}

  bool hold(const Path& path) const;
  bool lie_in(const Path& folder) const;  // Directly.
  const std::vector<Path>& all() const { return places_; }

 private:
  std::vector<Path> places_;
};

class MountView {
 public:
  virtual ~MountView() = default;

  // Where the node's entry really is.
  virtual Path locate(const Path& path, int /*node*/) { return path; }

  virtual MountAnswer answer(const MountAccess& access) = 0;

  // Once a call that has changed the path has returned.
  virtual void note_changed(const Path& /*path*/, int /*node*/) {}
};

bool creates_its_path(const DecodedCall& call);

}  // namespace derail
