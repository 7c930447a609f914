// Whether two runs produced the same thing. Known formats are compared by value, the rest by their bytes.
#pragma once

#include <string>

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

struct Comparison {
  Likeness result = Likeness::identical;
  std::string detail;

  // Keeps the worse of the two.
  void merge(Comparison other);
};

// Files or folders. Numbers are close if |actual - expected| <= tolerance * (1 + |expected|). NaN equals NaN.
Comparison compare_paths(const Path& expected, const Path& actual, double tolerance);

Likeness compare_numbers(double expected, double actual, double tolerance);

}  // namespace derail
