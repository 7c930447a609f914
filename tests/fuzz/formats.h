// The target for any format that is compared by value.
#pragma once

#include "derail/checkpoint/compare/contents.h"
#include "harness.h"

namespace derail::fuzz {

// Reading a file only lists its values. Comparing is what reads them.
inline void try_format(Contents (*read)(const Path&), std::string_view input) {
  try {
    const Contents contents = read(write_input("input", input));
    require(compare_contents(contents, contents, {}).result == Likeness::identical, "a file equals itself");
    std::string changed(input);
    changed.at(changed.size() * 3 / 4) ^= 1;
    compare_contents(contents, read(write_input("changed", changed)), {.tolerance = 0.1});
  } catch (const Error&) {
    return;
  }
}

}  // namespace derail::fuzz
