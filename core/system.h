// The number of usable cores, and poll() with a deadline.
#pragma once

#include <poll.h>

#include <span>

#include "derail/core/clock.h"

namespace derail {

// The cores that this process may run on.
int core_count();

// Fills in `revents`. False if none is ready by the deadline. A signal does not end the wait, or prolong it.
bool poll_until(std::span<pollfd> watched, Clock::time_point deadline);
bool is_readable_by(int fd, Clock::time_point deadline);

}  // namespace derail
