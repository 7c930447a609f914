#include "derail/core/system.h"

#include <sched.h>

#include <cerrno>

namespace derail {

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

bool poll_until(std::span<pollfd> watched, Clock::time_point deadline) {
  while (true) {
    const timespec wait = to_timespec(deadline - Clock::now());
    const int ready = ppoll(watched.data(), watched.size(), &wait, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

bool is_readable_by(int fd, Clock::time_point deadline) {
  pollfd readable{fd, POLLIN, 0};
  return poll_until({&readable, 1}, deadline);
}

}  // namespace derail
