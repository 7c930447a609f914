// The shared memory that a job has made, and its removal.
//
// The supervisor keeps a list of it in the workspace. Should that process be killed, the cleanup process
// goes by the list.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

inline constexpr const char* shared_memory_folder = "/dev/shm";

class SharedMemoryRegistry {
 public:
  struct Leftover {
    int owner;
    std::string what;
  };

  // The list goes into the folder `root`. What is at one of the `kept` paths is never removed.
  SharedMemoryRegistry(const Path& root, std::set<Path> kept);

  // `owner` is any number of the caller's. A System V segment counts only if `process` has made it.
  void add_file(ino_t inode, int owner);
  void add_segment(int id, pid_t process, int owner);

  // Around a call that is to make a file that is not there. A kill in between would leave its inode unlisted.
  void begin_making(const Path& path, int owner);
  void end_making(const Path& path);

  // Returns what was still there.
  std::vector<Leftover> remove();

  // For the cleanup process: does that for each list in the folder.
  static void remove_listed_in(const Path& root);

 private:
  struct Entry;  // Of the list.

  void add(const Entry& entry, int owner);
  void apply(const Entry& entry, int owner);

  std::set<Path> kept_;
  std::map<ino_t, int> files_;                     // With their owners.
  std::map<int, std::pair<int, pid_t>> segments_;  // With their owners and creators.
  std::map<Path, int> being_made_;
  Path list_path_;
  ScopedFd list_;  // Made when there is something to list.
  bool is_list_broken_ = false;
};

}  // namespace derail
