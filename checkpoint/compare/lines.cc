#include "derail/checkpoint/compare/lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t longest_quoted_line = 60;

bool is_text(std::string_view bytes) {
  return std::none_of(bytes.begin(), bytes.end(),
                      [](unsigned char c) { return c < '\b' || (c > '\r' && c < ' ' && c != '\x1b'); });
}

std::string rows_that(size_t count, const char* what) {
  return fmt::format("{} {} {}", counted(static_cast<int64_t>(count), "row"), count == 1 ? "is" : "are",
                     what);
}

}  // namespace

std::optional<std::string> read_text_file(const Path& file) {
  if (std::error_code error; std::filesystem::file_size(file, error) > largest_text) return std::nullopt;
  std::optional<std::string> text = try_read_file(file);
  return text && is_text(*text) ? text : std::nullopt;
}

std::optional<LineDifference> compare_lines(const Path& expected, const Path& actual) {
  const auto wanted_text = read_text_file(expected);
  const auto found_text = read_text_file(actual);
  return wanted_text && found_text ? compare_text(*wanted_text, *found_text) : std::nullopt;
}

std::optional<LineDifference> compare_text(std::string_view expected, std::string_view actual) {
  if (!is_text(expected) || !is_text(actual)) return std::nullopt;
  const std::vector<std::string_view> wanted = split(expected, '\n');
  const std::vector<std::string_view> found = split(actual, '\n');
  std::map<std::string_view, std::pair<size_t, size_t>> counts;
  for (const std::string_view line : wanted) ++counts[line].first;
  for (const std::string_view line : found) ++counts[line].second;
  LineDifference difference;
  for (const auto& [line, count] : counts) {
    const auto [before, now] = count;
    if (now < before) difference.lost += before - now;
    if (now > before) (before > 0 ? difference.doubled : difference.added) += now - before;
  }
  std::vector<std::string> parts;
  const auto [left, right] = std::mismatch(wanted.begin(), wanted.end(), found.begin(), found.end());
  const bool is_changed = difference.lost > 0 && difference.added > 0;
  if (left != wanted.end() && right != found.end() &&
      (is_changed || difference.lost + difference.doubled == 0)) {
    const size_t column =
        std::mismatch(left->begin(), left->end(), right->begin(), right->end()).first - left->begin();
    const size_t start = column - std::min(column, longest_quoted_line / 2);
    parts.push_back(fmt::format("line {} has '{}' instead of '{}'", left - wanted.begin() + 1,
                                printable(right->substr(start, longest_quoted_line)),
                                printable(left->substr(start, longest_quoted_line))));
  }
  if (difference.lost > difference.added)
    parts.push_back(rows_that(difference.lost - difference.added, "lost"));
  if (difference.added > difference.lost)
    parts.push_back(rows_that(difference.added - difference.lost, "new"));
  if (difference.doubled > 0) parts.push_back(rows_that(difference.doubled, "doubled"));
  difference.text = parts.empty() ? "its last line ends otherwise" : join(parts, " and ");
  return difference;
}

}  // namespace derail
