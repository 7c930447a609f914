// Knows which shared-memory segments the job made, so that it can remove those and no others.
//
// Comparing /dev/shm before and after would blame the job for other programs' segments. Instead, the system
// calls that can make one are trapped, and what they made is remembered by its inode or its id.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "derail/core/files.h"
#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {

class SharedMemoryWatch {
 public:
  struct Leftover {
    Family family;
    std::string what;
  };

  // `wanted` are files that the job is meant to leave, should they lie in /dev/shm.
  SharedMemoryWatch(Tracer& tracer, const Path& job_folder, const std::vector<Path>& wanted);
  SharedMemoryWatch(const SharedMemoryWatch&) = delete;
  SharedMemoryWatch& operator=(const SharedMemoryWatch&) = delete;
  ~SharedMemoryWatch();

  const Filter& filter() const { return filter_; }

  // True if the call's result is of interest.
  bool on_call(pid_t thread, const SystemCall& call);
  void on_result(pid_t thread);

  std::vector<Leftover> remove_leftovers();

 private:
  Tracer& tracer_;
  std::set<Path> spared_;
  Filter filter_;
  std::pair<dev_t, ino_t> folder_{};
  std::set<pid_t> callers_;  // Threads whose result is awaited.
  std::map<ino_t, Family> files_;
  std::map<int, std::pair<Family, pid_t>> segments_;  // System V, with their creators.
};

}  // namespace derail
