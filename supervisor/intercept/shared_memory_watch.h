// Knows which shared-memory segments the job made, so that it can remove those and no others.
//
// Comparing /dev/shm before and after would blame the job for other programs' segments. Instead, the system
// calls that can make one are trapped, and what they made is remembered by its inode or its id.
#pragma once

#include <map>
#include <vector>

#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/process/tracer.h"
#include "derail/supervisor/sandbox/shared_memory.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class SharedMemoryWatch {
 public:
  struct Leftover {
    ProcessTreeId tree;
    std::string what;
    bool was_maker_killed;  // Or a process above it, such as the rank whose data it loads.
  };

  // `wanted` are files that the job is meant to leave, should they lie in /dev/shm.
  SharedMemoryWatch(Tracer& tracer, const Workspace& workspace, const std::vector<Path>& wanted);
  SharedMemoryWatch(const SharedMemoryWatch&) = delete;
  SharedMemoryWatch& operator=(const SharedMemoryWatch&) = delete;
  ~SharedMemoryWatch();

  const Filter& filter() const { return filter_; }

  Tracer::Next on_call(const DecodedCall& call);
  void on_result(pid_t thread, int64_t result);
  void on_exit(pid_t process, ExitStatus status);

  std::vector<Leftover> remove_leftovers();

 private:
  // A process that has made a segment, or is above one that has.
  struct Maker {
    ProcessTreeId tree;
    std::optional<int> parent;  // In `makers_`.
    bool is_rank;
    bool was_killed = false;
  };

  struct AwaitedCall {
    bool is_system_v;
    Path new_file;  // If it is making one with a name.
  };

  int maker_for(pid_t process);

  Tracer& tracer_;
  Filter filter_;
  std::pair<dev_t, ino_t> folder_{};
  std::map<pid_t, AwaitedCall> awaited_;  // By thread.
  std::vector<Maker> makers_;
  std::map<pid_t, int> living_makers_;
  SharedMemoryRegistry made_;  // Its owners are places in `makers_`.
};

}  // namespace derail
