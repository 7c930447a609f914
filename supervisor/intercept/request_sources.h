// Finds the line of a Python job that has made a request to a bucket. It stops no thread, since the ones that
// matter are waiting for the answer.
#pragma once

#include <map>

#include "derail/supervisor/stack/python.h"

namespace derail {

class RequestSources {
 public:
  // "save at train.py:41", or nothing. The thread pointer is that of the thread which has sent the request.
  std::string find(pid_t process, uint64_t thread_pointer);

 private:
  // By the auxiliary vector, which has the addresses of one execution and is the same in its forks.
  std::map<std::string, std::optional<PythonRuntime>> runtimes_;
};

}  // namespace derail
