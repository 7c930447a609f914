#include "derail/supervisor/stack/python_frames.h"

#include <algorithm>

#include "derail/supervisor/stack/capture.h"

namespace derail {

std::map<uint64_t, std::vector<Frame>> PythonFrames::of_process(pid_t thread) {
  const auto [runtime, is_new] =
      runtimes_.try_emplace(try_read_file(proc::path(thread, "auxv")).value_or(""));
  if (is_new) runtime->second = capture_python_runtime(thread);
  AddressSpace space(AddressSpace::open_memory(thread));
  PythonStacks stacks(space, runtime->second);
  std::map<uint64_t, std::vector<Frame>> frames;
  for (const uint64_t pointer : stacks.thread_pointers()) {
    for (PythonCall& call : stacks.calls_of(pointer))
      std::ranges::move(call.frames, std::back_inserter(frames[pointer]));
  }
  return frames;
}

uint64_t thread_pointer_of(pid_t thread) {
  const auto registers = Registers::of(thread);
  return registers ? registers->thread_pointer() : 0;
}

}  // namespace derail
