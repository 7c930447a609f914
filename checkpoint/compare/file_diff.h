// Compares two files: by value if derail reads their format, and otherwise by their lines or their bytes.
#pragma once

#include "derail/checkpoint/compare/values.h"

namespace derail {

struct FileDifference {
  Comparison whole;
  std::vector<ComparedValue> values;  // Only if they were asked for.

  // The files beside each that were compared as parts of it.
  std::vector<std::string> expected_parts;
  std::vector<std::string> actual_parts;
};

struct FileComparer {
  const CompareRules& rules;
  bool lists_values = false;

  // `is_hidden` tells the files beside them that are ignored.
  FileDifference compare(const Path& expected, const Path& actual,
                         const std::function<bool(const std::string&)>& is_hidden = {}) const;
};

}  // namespace derail
