// A regular expression in RE2's syntax. Matching takes linear time, whatever the pattern and the text.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace derail {

class Pattern {
 public:
  // Throws an InputError that says what is wrong.
  explicit Pattern(const std::string& source);

  const std::string& source() const;
  bool is_found_in(std::string_view text) const;

  // The named groups that took part in the next match. Moves `text` past that match.
  std::optional<std::map<std::string, std::string>> take_match(std::string_view& text) const;

 private:
  std::shared_ptr<const re2::RE2> expression_;
};

}  // namespace derail
