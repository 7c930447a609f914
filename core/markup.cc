#include "derail/core/markup.h"

#include <array>
#include <cctype>

#include "derail/core/text.h"

namespace derail {

std::string escaped(std::string_view text) {
  std::string plain;
  for (const std::string_view line : split(text, '\n')) {
    append_printable(plain, line);
    plain += '\n';
  }
  if (!text.empty() && !text.ends_with('\n')) plain.pop_back();
  // They are good UTF-8, and XML forbids them.
  for (const std::string_view forbidden : {"\uFFFE", "\uFFFF"}) {
    for (size_t at = 0; (at = plain.find(forbidden, at)) != std::string::npos;)
      plain.replace(at, forbidden.size(), "\uFFFD");
  }
  std::string safe;
  safe.reserve(plain.size());
  constexpr std::string_view special = "&<>\"'";
  constexpr std::array entities = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  for (const char c : plain) {
    const size_t index = special.find(c);
    index == std::string_view::npos ? safe += c : safe += entities.at(index);
  }
  return safe;
}

Markup link_to(std::string_view relative_path, std::string_view label) {
  std::string address = "./";
  for (const unsigned char c : relative_path) {
    const bool is_plain = std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
    address += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return Markup(R"(<a href="{}">{}</a>)", address, label);
}

}  // namespace derail
