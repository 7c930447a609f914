// HTML and XML that are safe by construction: a string gets into Markup only by being escaped.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace derail {

// Printable, line by line, and good in an element or a quoted attribute of HTML and of XML 1.0.
std::string escaped(std::string_view text);

class Markup {
 public:
  Markup() = default;

  // Each {} takes a number, other Markup, or text, which is escaped.
  template <size_t Size, typename... Arguments>
  explicit Markup(const char (&pattern)[Size], const Arguments&... arguments) {
    add(pattern, arguments...);
  }

  template <size_t Size, typename... Arguments>
  Markup& add(const char (&pattern)[Size], const Arguments&... arguments) {
    text_ += fmt::vformat(pattern, fmt::make_format_args(safe(arguments)...));
    return *this;
  }

  Markup& operator+=(const Markup& more) {
    text_ += more.text_;
    return *this;
  }

  // For what is part of derail itself, such as its style sheet.
  static Markup trusted(std::string_view text) {
    Markup markup;
    markup.text_ = text;
    return markup;
  }

  bool empty() const { return text_.empty(); }
  const std::string& text() const { return text_; }

 private:
  template <typename Value>
  static auto safe(const Value& value) {
    if constexpr (std::is_same_v<Value, Markup>) {
      return std::string_view(value.text_);
    } else if constexpr (std::is_arithmetic_v<Value> && !std::is_same_v<Value, char>) {
      return value;
    } else {
      return escaped(value);
    }
  }

  std::string text_;
};

// A link to a file beside the page. Whatever its name, it cannot be taken for an address of another kind.
Markup link_to(std::string_view relative_path, std::string_view label);

}  // namespace derail
