// The formats that are compared by value. To add one, write its function and list it in compare.cc.
#pragma once

#include "derail/checkpoint/compare/compare.h"

namespace derail {

// Each throws an Error if it cannot read one of the files.
Comparison compare_json(const Path& expected, const Path& actual, double tolerance);
Comparison compare_safetensors(const Path& expected, const Path& actual, double tolerance);
Comparison compare_npy(const Path& expected, const Path& actual, double tolerance);

}  // namespace derail
