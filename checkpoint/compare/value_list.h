// Gathers the leaves of a comparison into the values that learning and the verdicts work with.
#pragma once

#include <map>

#include "derail/checkpoint/compare/values.h"
#include "derail/checkpoint/formats/value.h"

namespace derail {

class ValueList {
 public:
  // The numbers of a list become one value. `alone` is the value if only one side has it, and must outlive
  // take().
  void add(ComparedValue leaf, const formats::Value* alone);

  std::vector<ComparedValue> take();

 private:
  void pair_renamed_values();

  std::vector<ComparedValue> values_;
  std::map<std::string, size_t> lists_;                          // Each one's place among the values.
  std::vector<std::pair<size_t, const formats::Value*>> alone_;  // The single numbers and texts among those.
};

}  // namespace derail
