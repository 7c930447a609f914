#include "derail/supervisor/intercept/output_relay.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"

namespace derail {
namespace {

constexpr size_t most_processes = 32;
constexpr int longest_pipeline = 4;

bool has_unread_input(pid_t reader) {
  const ScopedFd pipe(open(descriptor_link(reader, STDIN_FILENO).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  int count = 0;
  return ioctl(pipe.get(), FIONREAD, &count) == 0 && count > 0;
}

}  // namespace

bool is_output_being_relayed(pid_t thread, Tracer& tracer) {
  const std::vector<pid_t> members = tracer.members(tracer.tree_of(thread));
  if (members.size() < 2 || members.size() > most_processes) return false;
  pid_t writer = thread;
  for (int stage = 0; stage < longest_pipeline; ++stage) {
    const Path pipe = path_behind(descriptor_link(writer, STDOUT_FILENO));
    if (!pipe.native().starts_with("pipe:")) return false;
    const auto reader = std::ranges::find_if(
        members, [&](pid_t pid) { return path_behind(descriptor_link(pid, STDIN_FILENO)) == pipe; });
    if (reader == members.end()) return false;
    // In this order, since it may be taking the bytes just now.
    if (has_unread_input(*reader) || proc::status(*reader).value_or(proc::Status{.state = 'S'}).state != 'S')
      return true;
    writer = *reader;
  }
  return false;
}

}  // namespace derail
