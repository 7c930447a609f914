// Reads the Python frames of a live process, which takes a thousandth of the time of its whole stacks. It
// stops no thread, so the frames of one that is running may be wrong.
#pragma once

#include <map>

#include "derail/supervisor/stack/python.h"

namespace derail {

class PythonFrames {
 public:
  // By thread pointer, and innermost first. Any of the process's threads may be given.
  std::map<uint64_t, std::vector<Frame>> of_process(pid_t thread);

 private:
  // By the auxiliary vector, which has the addresses of one execution and is the same in its forks.
  std::map<std::string, std::optional<PythonRuntime>> runtimes_;
};

// Of a stopped thread, or else 0.
uint64_t thread_pointer_of(pid_t thread);

}  // namespace derail
