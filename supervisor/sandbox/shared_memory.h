// The shared memory that a job has made, and its removal.
//
// The supervisor keeps a list of it in the workspace. Should that process be killed, the keeper goes by the
// list.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

inline constexpr const char* shared_memory_folder = "/dev/shm";

class MadeMemory {
 public:
  struct Leftover {
    int owner;
    std::string what;
  };

  // The list goes into the folder `root`. What is at one of the `spared` paths is never removed.
  MadeMemory(const Path& root, std::set<Path> spared);

  // `owner` is any number of the caller's. A System V segment counts only if `process` has made it.
  void add_file(ino_t inode, int owner);
  void add_segment(int id, pid_t process, int owner);

  // Around a call that is to make a file that is not there. A kill in between would leave its inode unlisted.
  void begin_making(const Path& path, int owner);
  void end_making(const Path& path);

  // Returns what was still there.
  std::vector<Leftover> remove();

  // For the keeper: does that for each list in the folder.
  static void remove_listed_in(const Path& root);

 private:
  void list(const std::string& fields);

  std::set<Path> spared_;
  std::map<ino_t, int> files_;                     // With their owners.
  std::map<int, std::pair<int, pid_t>> segments_;  // With their owners and creators.
  std::map<Path, int> underway_;
  Path list_path_;
  ScopedFd list_;  // Made when there is something to list.
  bool is_list_broken_ = false;
};

}  // namespace derail
