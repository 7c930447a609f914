// Gives the first attempt of a job the same random bytes in every run, in place of the kernel's. Later
// attempts get the kernel's, as a real resume does: the same bytes there would hide an unseeded split of the
// data.
//
// What a request gets depends on the process that makes it, on its size, and on how many of that size came
// before. So ranks differ, and a library that asks for a temporary name does not shift another one's seed.
#pragma once

#include <map>

#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/intercept/task_hooks.h"

namespace derail {

class RecordedEntropy {
 public:
  // `folder` is for the files that stand in for /dev/urandom.
  RecordedEntropy(uint64_t seed, Path folder, const Tracer& tracer, TaskHooks hooks);

  const Filter& filter() const { return filter_; }

  // Nothing unless the call asks for entropy and has been answered or redirected.
  std::optional<Tracer::Next> on_call(const DecodedCall& call);
  void on_result(pid_t thread);

 private:
  std::string next_bytes(pid_t thread, size_t size);

  uint64_t seed_;
  Path folder_;
  const Tracer& tracer_;
  TaskHooks hooks_;
  Filter filter_;
  std::map<uint64_t, uint64_t> requests_;   // How many there have been, by process and size.
  std::map<pid_t, SystemCall> redirected_;  // By thread: its open, as it was made.
};

}  // namespace derail
