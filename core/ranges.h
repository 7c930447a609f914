// What C++20's range algorithms lack.
#pragma once

#include <algorithm>

namespace derail {

// std::ranges::contains of C++23.
template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

}  // namespace derail
