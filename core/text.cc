#include "derail/core/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cctype>
#include <charconv>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "derail/core/error.h"

namespace derail {
namespace {

template <typename Number>
std::optional<Number> parse_whole(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

// `text` starts with ESC. An unfinished sequence runs to the end.
size_t escape_length(std::string_view text) {
  if (text.size() < 2) return 1;
  if (text[1] == '[') {
    const auto* last =
        std::find_if(text.begin() + 2, text.end(), [](char c) { return c >= '@' && c <= '~'; });
    return std::min<size_t>(last - text.begin() + 1, text.size());
  }
  if (text[1] == ']') {
    const size_t end = text.find_first_of("\a\x1b", 2);
    return end == std::string_view::npos ? text.size() : end;
  }
  return 2;
}

// The length of the well-formed multi-byte character at the start of `text`, or 0.
size_t character_length(std::string_view text) {
  const char* end = text.begin();
  const auto code = boost::locale::utf::utf_traits<char>::decode(end, text.end());
  return boost::locale::utf::is_valid_codepoint(code) ? end - text.begin() : 0;
}

size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : left) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (character == right[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string uppercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string join_ranges(const std::vector<std::string>& names) {
  std::map<std::string, std::set<int64_t>> numbers;
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    if (const auto number = parse_integer(name.substr(digits))) {
      numbers[name.substr(0, digits)].insert(*number);
    } else {
      parts.push_back(name);
    }
  }
  for (const auto& [stem, set] : numbers) {
    std::vector<std::string> ranges;
    for (const int64_t first : set) {
      if (set.contains(first - 1)) continue;
      int64_t last = first;
      while (last < INT64_MAX && set.contains(last + 1)) ++last;
      ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    }
    parts.push_back(set.size() == 1 ? stem + ranges[0] : fmt::format("{}[{}]", stem, join(ranges, ",")));
  }
  return join(parts);
}

std::string without_numbers(std::string_view text) {
  std::string shape;
  for (const char character : text) {
    const bool is_digit = character >= '0' && character <= '9';
    if (!is_digit || !shape.ends_with('#')) shape += is_digit ? '#' : character;
  }
  return shape;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::optional<int64_t> parse_integer(std::string_view text) { return parse_whole<int64_t>(text); }

std::optional<double> parse_number(std::string_view text) { return parse_whole<double>(text); }

void append_printable(std::string& out, std::string_view line) {
  const auto is_plain = [](char c) { return (c >= ' ' && c <= '~') || c == '\t'; };
  while (!line.empty()) {
    size_t length = std::find_if_not(line.begin(), line.end(), is_plain) - line.begin();
    if (length > 0) {
      out += line.substr(0, length);
    } else if (line[0] == '\x1b') {
      length = escape_length(line);
    } else if (static_cast<unsigned char>(line[0]) < 0x80) {
      length = 1;
    } else if (length = character_length(line); length == 0) {
      out += "\uFFFD";
      length = 1;
    } else if (line[0] != '\xC2' || static_cast<unsigned char>(line[1]) >= 0xA0) {  // Not a C1 control.
      out += line.substr(0, length);
    }
    line.remove_prefix(length);
  }
}

std::string printable(std::string_view line) {
  std::string out;
  append_printable(out, line);
  return out;
}

std::optional<std::string> closest_word(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string wanted = lowercase(word.substr(0, 100));
  std::optional<std::string> best;
  size_t best_distance = std::max<size_t>(2, wanted.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(wanted, lowercase(candidate));
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string join_some(std::vector<std::string> names, size_t most) {
  if (names.size() <= most) return join(names);
  const size_t more = names.size() - most;
  names.resize(most);
  return fmt::format("{} and {} more", join(names), more);
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote == 0 && (c == ' ' || c == '\t' || c == '\n')) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    const bool escapes = c == '\\' && at + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && std::string_view("$`\"\\").find(text[at + 1]) !=
                                                             std::string_view::npos));
    if (escapes) {
      words.back() += text[++at];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) throw InputError(fmt::format("a quote is not closed in: {}", text));
  return words;
}

std::string shell_quoted(const std::string& word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

}  // namespace derail
