// Compares the elements of two arrays, a piece at a time.
#pragma once

#include "derail/checkpoint/formats/array.h"
#include "derail/core/history.h"

namespace derail {

struct ArrayDifference {
  Likeness likeness = Likeness::identical;
  uint64_t differing = 0;  // Beyond the tolerance.
  double largest_error = 0;
  double largest_relative_error = 0;  // Where the expected element is not zero.
  double distance = 0;                // The least tolerance that its finite numbers meet.
  uint64_t not_finite = 0;            // Of those that differ, on either side.
};

// The two have the same type and shape. No tolerance applies to integers, which count things.
ArrayDifference compare_arrays(const formats::Array& expected, const formats::Array& actual,
                               double tolerance);

}  // namespace derail
