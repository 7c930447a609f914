// Tells a text that only says how far a job has come, as "ckpt-0099.json" does, from one that may hold state.
#pragma once

#include <cstddef>
#include <string_view>

namespace derail {

constexpr size_t most_counts = 3;      // Such as a step, an epoch and a batch.
constexpr double largest_count = 1e5;  // Of steps, in a job that reports none.

// A few counts among short words.
bool has_only_counts(std::string_view text);

// The texts differ in a few counts, and in nothing else.
bool differ_only_in_counts(std::string_view one, std::string_view other);

}  // namespace derail
