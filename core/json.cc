#include "derail/core/json.h"

#include <fmt/core.h>

namespace derail {

// A pass of its own, because with a callback the library's parser takes quadratic time over a list of
// objects.
void check_json_limits(std::string_view text, size_t most_items) {
  constexpr int most_levels = 200;
  int levels = 0;
  size_t items = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    in_string = in_string != (character == '"');
    if (in_string) {
      if (character == '\\') ++at;
      continue;
    }
    const bool opens = character == '[' || character == '{';
    if (opens && ++levels > most_levels)
      throw Error(fmt::format("JSON is nested more than {} levels deep", most_levels));
    if ((character == ']' || character == '}') && levels > 0) --levels;
    if ((opens || character == ',' || character == ':') && ++items > most_items)
      throw Error(fmt::format("JSON holds more than {} keys and values", most_items));
  }
}

Json parse_json(std::string_view text, size_t most_items) {
  check_json_limits(text, most_items);
  // The library takes one for the end of the text, and a power loss can leave zeros at the end of a file.
  if (text.find('\0') != std::string_view::npos) throw Error("JSON cannot hold a NUL character");
  return Json::parse(text);
}

}  // namespace derail
