// The target for any format that is compared by value.
#pragma once

#include "harness.h"

namespace derail::fuzz {

// `name` is the file's, which some formats go by. With a `part` that the file describes, the input's first
// two bytes say how long the file itself is, and the rest is the part.
void try_format(const std::string& name, std::string_view input, const std::string& part = "");

}  // namespace derail::fuzz
