// From a linker's symbol to the name that the programmer wrote.
#pragma once

#include <string>
#include <string_view>

#include "derail/core/stack.h"

namespace derail {

// Sets `function` and, for C++, `signature`. Suffixes such as ".cold" and "@GLIBC_2.34" are dropped.
void name_frame(Frame& frame, std::string_view symbol);

}  // namespace derail
