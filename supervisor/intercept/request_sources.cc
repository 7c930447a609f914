#include "derail/supervisor/intercept/request_sources.h"

#include <algorithm>

#include "derail/diagnosis/stack_match.h"
#include "derail/supervisor/stack/capture.h"

namespace derail {
namespace {

std::vector<Frame> python_frames_of(PythonStacks& stacks, uint64_t thread_pointer) {
  std::vector<Frame> frames;
  for (PythonCall& call : stacks.calls_of(thread_pointer))
    std::ranges::move(call.frames, std::back_inserter(frames));
  return frames;
}

const Frame* own_frame_in(const std::vector<Frame>& frames) {
  const auto own = std::ranges::find_if(frames, is_of_the_job);
  return own != frames.end() ? &*own : nullptr;
}

bool share_a_package(const std::vector<Frame>& first, const std::vector<Frame>& second) {
  return std::ranges::any_of(first, [&](const Frame& frame) {
    const std::string package = package_of(frame);
    return !package.empty() && std::ranges::find(second, package, package_of) != second.end();
  });
}

}  // namespace

// Many clients send from a thread of their own, while the job's code waits in the same client elsewhere.
std::string RequestSources::find(pid_t process, uint64_t thread_pointer) {
  const auto [runtime, is_new] =
      runtimes_.try_emplace(try_read_file(proc::path(process, "auxv")).value_or(""));
  if (is_new) runtime->second = capture_python_runtime(process);
  AddressSpace space(AddressSpace::open_memory(process));
  PythonStacks stacks(space, runtime->second);
  const std::vector<Frame> sender = python_frames_of(stacks, thread_pointer);
  if (const Frame* own = own_frame_in(sender)) return describe_briefly(*own);
  std::vector<Frame> frames;
  for (const uint64_t other : stacks.thread_pointers()) {
    frames = python_frames_of(stacks, other);
    if (own_frame_in(frames) != nullptr && share_a_package(sender, frames)) break;
  }
  const Frame* frame = first_relevant_frame(frames);
  return frame != nullptr ? describe_briefly(*frame) : "";
}

}  // namespace derail
