// Compares two values that have no parts, and says how they differ.
#pragma once

#include "derail/checkpoint/compare/values.h"
#include "derail/checkpoint/formats/value.h"

namespace derail {

// Fills in the value's kind, number and length, without comparing.
ComparedValue describe_leaf(const std::string& name, const formats::Value& value);

// An empty list or map counts as a leaf.
ComparedValue compare_leaves(const std::string& name, const formats::Value& expected,
                             const formats::Value& actual, double tolerance);

}  // namespace derail
