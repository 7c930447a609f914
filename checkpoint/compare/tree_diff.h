// Walks two trees of values side by side. Names, `ignore` and the tolerance are applied here, for every
// format.
#pragma once

#include "derail/checkpoint/compare/values.h"
#include "derail/checkpoint/formats/value.h"

namespace derail {

// `alone` is the value if only one side has it, and otherwise null.
using LeafVisitor = std::function<void(ComparedValue leaf, const formats::Value* alone)>;

// Visits each leaf that is not ignored, and returns how many are. A tree is equal to itself without being
// read.
size_t compare_trees(const formats::Value& expected, const formats::Value& actual, const CompareRules& rules,
                     const LeafVisitor& visit);

}  // namespace derail
