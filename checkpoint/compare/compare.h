// Whether two runs produced the same thing. Known formats are compared by value, the rest by their bytes.
#pragma once

#include <string>

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

struct Comparison {
  Likeness result = Likeness::identical;
  std::string detail;
  std::vector<std::string> differences;  // Each of them, up to a limit.
  std::vector<std::string> summaries;    // Which groups of tensors differ, for each file.
  std::string damage;  // "cannot read PATH: CAUSE" for the first file that differs and is damaged.
  std::string excess;  // The same for the first file that exceeds a reader's limit.

  // Keeps the worse of the two, and the differences of both.
  void merge(Comparison other);
};

struct CompareRules {
  double tolerance = 0;
  std::vector<std::string> ignore;  // Globs.

  // Globs that have to match all of a name, or of the list that it is in.
  std::vector<std::string> whole_names;

  // The job's own, to try before the one on the PATH for a format that only its framework reads.
  std::vector<Path> pythons;

  // A copy in which each `ignore` entry "FILE:NAME" for this file is in `whole_names`.
  CompareRules for_file(const std::string& file) const;

  // Whether a glob matches the name, or some of its parts between dots, slashes and brackets.
  bool ignores(const std::string& name) const;
};

// Files or folders. Numbers are close if |actual - expected| <= tolerance * (1 + |expected|). NaN equals NaN.
Comparison compare_paths(const Path& expected, const Path& actual, const CompareRules& rules);
Comparison compare_paths(const Path& expected, const Path& actual, double tolerance);

// Throws an InputError that names the first file of a known format that is damaged. No large file is
// unpacked.
void check_readable(const Path& path, const CompareRules& rules);

Likeness compare_numbers(double expected, double actual, double tolerance);

}  // namespace derail
