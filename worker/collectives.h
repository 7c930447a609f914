// Moving data between the members of a Meeting, through the segment's buffers, a piece at a time.
#pragma once

#include <span>

#include "derail/worker/meeting.h"

namespace derail {

// Defined for float, double, uint32_t and uint64_t.
template <typename Number>
void sum_across(Meeting& meeting, std::span<Number> values, Operation::Kind kind, Meeting::Deadline deadline);

void broadcast_across(Meeting& meeting, std::span<std::byte> bytes, size_t root, Meeting::Deadline deadline);

}  // namespace derail
