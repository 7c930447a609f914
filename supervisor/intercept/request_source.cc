#include "derail/supervisor/intercept/request_source.h"

#include <algorithm>
#include <thread>

#include "derail/core/text.h"
#include "derail/diagnosis/stack_match.h"

namespace derail {
namespace {

bool share_a_package(const std::vector<Frame>& first, const std::vector<Frame>& second) {
  return std::ranges::any_of(first, [&](const Frame& frame) {
    const std::string package = package_of(frame);
    return !package.empty() && std::ranges::find(second, package, package_of) != second.end();
  });
}

// Many clients send from a thread of their own, while the job's code waits in the same client elsewhere.
std::string source_among(std::map<uint64_t, std::vector<Frame>> threads, uint64_t sender) {
  const std::vector<Frame>& sending = threads[sender];
  if (std::ranges::any_of(sending, is_of_the_job)) return describe_briefly(*first_relevant_frame(sending));
  // Neither a native thread nor an event loop shows for which client it works.
  const bool is_anonymous = sending.empty() || std::ranges::any_of(sending, [](const Frame& frame) {
                              return frame.file.ends_with("/asyncio/base_events.py");
                            });
  std::set<std::string> lines;
  for (const auto& [pointer, frames] : threads) {
    if (std::ranges::any_of(frames, is_of_the_job) && (is_anonymous || share_a_package(sending, frames)))
      lines.insert(describe_briefly(*first_relevant_frame(frames)));
  }
  return join({lines.begin(), lines.end()}, " or ");
}

}  // namespace

// The sender may not have come to its wait yet, and then its frames change as they are read.
std::string source_of_request(PythonFrames& reader, pid_t process, uint64_t sender) {
  constexpr int most_looks = 4;
  std::string source;
  for (int look = 0; look < most_looks && source.empty(); ++look) {
    if (look > 0) std::this_thread::sleep_for(std::chrono::microseconds(250 << look));
    std::map<uint64_t, std::vector<Frame>> threads = reader.of_process(process);
    if (threads.empty()) break;
    source = source_among(std::move(threads), sender);
  }
  return source;
}

}  // namespace derail
