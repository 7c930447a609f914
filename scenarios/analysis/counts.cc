#include "derail/scenarios/analysis/counts.h"

#include <vector>

#include "derail/core/text.h"

namespace derail {
namespace {

// Words and numbers in turn, beginning with a word that may be empty. A dot between digits is of the number.
std::vector<std::string_view> split_at_numbers(std::string_view text) {
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  std::vector<std::string_view> parts;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_in_number = parts.size() % 2 == 1;
    if ((is_digit(at) || (is_in_number && text[at] == '.' && is_digit(at + 1))) == is_in_number) continue;
    parts.push_back(text.substr(start, at - start));
    start = at;
  }
  parts.push_back(text.substr(start));
  return parts;
}

bool is_small_integer(std::string_view part) {
  const std::optional<int64_t> number = parse_integer(part);
  return number && static_cast<double>(*number) < largest_count;
}

}  // namespace

bool has_only_counts(std::string_view text) {
  constexpr size_t longest_word = 20;
  const std::vector<std::string_view> parts = split_at_numbers(text);
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index % 2 == 0 ? parts[index].size() > longest_word : !is_small_integer(parts[index])) return false;
  }
  return parts.size() / 2 <= most_counts;
}

bool differ_only_in_counts(std::string_view one, std::string_view other) {
  const std::vector<std::string_view> left = split_at_numbers(one);
  const std::vector<std::string_view> right = split_at_numbers(other);
  if (left.size() != right.size()) return false;
  size_t counts = 0;
  for (size_t index = 0; index < left.size(); ++index) {
    if (left[index] == right[index]) continue;
    if (!is_small_integer(left[index]) || !is_small_integer(right[index])) return false;
    ++counts;
  }
  return counts > 0 && counts <= most_counts;
}

}  // namespace derail
