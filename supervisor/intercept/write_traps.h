// Stops a job's calls of write and writev, but only those on watched files, and its sends to a bucket.
//
// A filter cannot see paths, and trapping every write would catch the sockets of each all-reduce. So when a
// process gets a file descriptor on a watched file, it is made to load one more filter for that number.
// Filters cannot be removed, so a number that is used again only costs time.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

#include "derail/supervisor/process/registers.h"

namespace derail {

class WriteTraps {
 public:
  // For a thread that has just finished a system call. It makes one more, for which `is_loading` holds.
  void add(pid_t thread, pid_t process, const std::set<int>& descriptors, bool with_sends = false);
  bool is_loading(pid_t thread) const { return loads_.contains(thread); }

  // Once that call has returned.
  void finish_loading(pid_t thread);

  void forget_thread(pid_t thread) { loads_.erase(thread); }
  void forget_process(pid_t process) { trapped_.erase(process); }

 private:
  struct Load {
    Registers registers;
    uint64_t blocked_signals = 0;
    uint64_t address = 0;
    std::string memory;  // What the filter has overwritten there.
  };

  std::map<pid_t, std::map<bool, std::set<int>>> trapped_;  // By process, and with sends or not.
  std::map<pid_t, Load> loads_;                             // By thread.
};

}  // namespace derail
