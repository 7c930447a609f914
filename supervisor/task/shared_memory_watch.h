// Knows which shared-memory segments the job made, so that it can remove those and no others.
//
// Comparing /dev/shm before and after would blame the job for other programs' segments. Instead, the system
// calls that can make one are trapped, and what they made is remembered by its inode or its id.
#pragma once

#include <map>
#include <vector>

#include "derail/supervisor/folder/shared_memory.h"
#include "derail/supervisor/folder/workspace.h"
#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {

class SharedMemoryWatch {
 public:
  // `wanted` are files that the job is meant to leave, should they lie in /dev/shm.
  SharedMemoryWatch(Tracer& tracer, const Workspace& workspace, const std::vector<Path>& wanted);
  SharedMemoryWatch(const SharedMemoryWatch&) = delete;
  SharedMemoryWatch& operator=(const SharedMemoryWatch&) = delete;
  ~SharedMemoryWatch();

  const Filter& filter() const { return filter_; }

  // True if the call's result is of interest.
  bool on_call(pid_t thread, const SystemCall& call);
  void on_result(pid_t thread);

  // The owner of each is a Family.
  std::vector<MadeMemory::Leftover> remove_leftovers() { return made_.remove(); }

 private:
  Tracer& tracer_;
  Filter filter_;
  std::pair<dev_t, ino_t> folder_{};
  std::map<pid_t, Path>
      callers_;  // Threads whose result is awaited, with the file that each is making, if any.
  MadeMemory made_;
};

}  // namespace derail
