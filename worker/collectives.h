// Moving data between the members of a Barrier, through the segment's buffers, a piece at a time.
#pragma once

#include <span>

#include "derail/worker/barrier.h"

namespace derail {

// Defined for float, double, uint32_t and uint64_t.
template <typename Number>
void sum_across(Barrier& barrier, std::span<Number> values, Operation::Kind kind, Barrier::Deadline deadline);

void broadcast_across(Barrier& barrier, std::span<std::byte> bytes, size_t root, Barrier::Deadline deadline);

}  // namespace derail
