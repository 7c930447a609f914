// Text files, compared line by line.
#pragma once

#include <optional>

#include "derail/core/files.h"

namespace derail {

inline constexpr uintmax_t largest_text = uintmax_t{16} << 20;

// Nothing if the file is no text, or is larger than that.
std::optional<std::string> read_text_file(const Path& file);

struct LineDifference {
  size_t lost = 0;     // Lines of the first file that the second has less often.
  size_t doubled = 0;  // Or more often.
  size_t added = 0;    // Lines that only the second has.
  std::string text;    // "line 5 is 'a' instead of 'b'; 2 rows are doubled"
};

// Nothing unless both are text.
std::optional<LineDifference> compare_lines(const Path& expected, const Path& actual);
std::optional<LineDifference> compare_text(std::string_view expected, std::string_view actual);

}  // namespace derail
