#include "derail/scenarios/learn/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr size_t longest_line = 1000;
constexpr size_t most_guesses = 12;
constexpr const char* count_pattern = R"(\d+(?:,\d{3})*)";

// A line as numbers, each with the text before it. The last piece has only text.
struct Piece {
  std::string before;
  std::string number;
};
using Pieces = std::vector<Piece>;

Pieces pieces_of(std::string_view line) {
  static const Pattern next(
      R"(^(?P<before>.*?)(?P<number>\d{1,3}(?:,\d{3})+\b|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?))");
  Pieces pieces;
  while (auto match = next.take_match(line)) pieces.push_back({(*match)["before"], (*match)["number"]});
  pieces.push_back({std::string(line)});
  return pieces;
}

// The last word of a text, in lower case.
std::string label_in(const std::string& text) {
  static const Pattern word(R"((?P<word>[[:alpha:]_][\w/]*)[^[:alnum:]/]{0,12}$)");
  std::string_view rest = text;
  auto match = word.take_match(rest);
  return match ? lowercase((*match)["word"]) : "";
}

// Lines of one kind have the same words. Their padding, signs and bars may differ.
std::string kind_of(const Pieces& pieces) {
  std::string kind;
  for (const Piece& piece : pieces) {
    for (const unsigned char c : piece.before)
      kind += std::isalpha(c) != 0 || c == '/' ? std::string(1, static_cast<char>(c)) : "";
    // Bars with different totals count different things.
    kind += piece.before == "/" ? piece.number : "#";
  }
  return kind;
}

std::string literal(std::string_view text) {
  std::string pattern;
  for (const unsigned char c : text) {
    if (c == ' ' || c == '\t' || c >= 0x80) {
      const std::string_view gap = c >= 0x80 ? R"(\W*)" : R"(\s*)";
      if (!pattern.ends_with(gap)) pattern += gap;
      continue;
    }
    if (std::string_view(R"(\.+*?()|[]{}^$)").find(static_cast<char>(c)) != std::string_view::npos)
      pattern += '\\';
    pattern += static_cast<char>(c);
  }
  return pattern;
}

class Kind {
 public:
  void add(const std::string& line, Pieces pieces) {
    lines_.push_back(line);
    rows_.push_back(std::move(pieces));
  }

  // Patterns for these lines, each with how likely it is to be the progress.
  std::vector<std::pair<double, ProgressGuess>> guesses() const {
    const size_t epoch = column_named("epoch|^ep$");
    const size_t named = column_named("step|^iter|^it$|update|batch(_?i[dx]+)?$");
    const double weight =
        (column_named("loss") != none ? 4 : 1) * (1 - 1 / static_cast<double>(rows_.size() + 1));
    std::vector<std::pair<double, ProgressGuess>> found;
    for (size_t column = 0; column + 1 < rows_[0].size(); ++column) {
      const bool is_fraction = first_fraction(column) == column;
      size_t outer = none;
      for (size_t other = 0; other < column && outer == none && !counts_up(column); ++other) {
        if (starts_again_with(column, other)) outer = other;
      }
      if (!counts_up(column) && outer == none) continue;
      const double label = column == named || (is_fraction && outer != none) ? 100
                           : column == epoch                                 ? 10
                           : is_fraction                                     ? 5
                                                                             : 0.1;
      std::map<size_t, std::string> groups = {{column, count_group("step", column)}};
      if (outer != none) groups[outer] = count_group("epoch", outer);
      ProgressGuess guess{"", lines_[lines_.size() / 2], counts(column), outer != none, label >= 1};
      const auto can_be_brief = [&](const auto& group) {
        return !label_in(rows_[0][group.first].before).empty() ||
               first_fraction(group.first) == group.first ||
               (group.first == 0 && groups.size() == 1 && rows_[0][0].before == "[");
      };
      if (std::ranges::all_of(groups, can_be_brief)) {
        guess.pattern = brief_pattern(groups);
        found.emplace_back(label * weight, guess);
      }
      guess.pattern = whole_pattern(groups);
      found.emplace_back(label * weight, guess);
    }
    return found;
  }

 private:
  static constexpr size_t none = SIZE_MAX;

  size_t column_named(const char* pattern) const {
    const Pattern words(pattern);
    for (size_t column = 0; column + 1 < rows_[0].size(); ++column) {
      const std::string label = label_in(rows_[0][column].before);
      if (words.is_found_in(label) && label.find("time") == std::string::npos &&
          label.find("sec") == std::string::npos)
        return column;
    }
    return none;
  }

  // A whole number that changes, over one that does not.
  size_t first_fraction(size_t column) const {
    for (; column + 2 < rows_[0].size(); ++column) {
      if (rows_[0][column + 1].before == "/" && is_constant(column + 1) && !is_constant(column) &&
          !counts(column).empty())
        return column;
    }
    return none;
  }

  // Empty unless all are whole numbers.
  std::vector<int64_t> counts(size_t column) const {
    std::vector<int64_t> values;
    for (const Pieces& row : rows_) {
      std::string digits = row[column].number;
      std::erase(digits, ',');
      const auto value = parse_integer(digits);
      if (!value) return {};
      values.push_back(*value);
    }
    return values;
  }

  // As a batch does with each epoch.
  bool starts_again_with(size_t column, size_t outer) const {
    const std::vector<int64_t> inners = counts(column);
    const std::vector<int64_t> outers = counts(outer);
    if (inners.empty() || is_constant(column) || !counts_up(outer)) return false;
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (size_t row = 0; row < inners.size(); ++row) pairs.emplace_back(outers[row], inners[row]);
    return std::is_sorted(pairs.begin(), pairs.end()) &&
           std::set(outers.begin(), outers.end()).size() < std::set(pairs.begin(), pairs.end()).size();
  }

  bool counts_up(size_t column) const {
    std::vector<int64_t> values = counts(column);
    // Ranks that share a pipe repeat each other.
    std::set<int64_t> seen;
    std::erase_if(values, [&](int64_t value) {
      return !seen.insert(value).second && value + 1 >= *seen.rbegin() && seen.size() > 2;
    });
    return !values.empty() && std::is_sorted(values.begin(), values.end()) && values.front() < values.back();
  }

  template <typename Test>
  bool all_rows(Test test) const {
    return std::ranges::all_of(rows_, test);
  }

  bool is_constant(size_t column) const {
    return all_rows([&](const Pieces& row) { return row[column].number == rows_[0][column].number; });
  }

  std::string count_group(const char* name, size_t column) const {
    const bool is_plain =
        all_rows([&](const Pieces& row) { return row[column].number.find(',') == std::string::npos; });
    return fmt::format("(?P<{}>{})", name, is_plain ? R"(\d+)" : count_pattern);
  }

  // What stands before a number, from `start` on.
  std::string lead(size_t column, size_t start) const {
    const auto text_of = [&](const Pieces& row) {
      return row[column].before.substr(std::min(start, row[column].before.size()));
    };
    std::string first = text_of(rows_[0]);
    const bool is_fixed = all_rows([&](const Pieces& row) { return text_of(row) == first; });
    const bool is_plain = std::ranges::all_of(first, [](unsigned char c) {
      return std::isalnum(c) != 0 || c == ' ' || c == '_' || c == ':' || c == '=';
    });
    if (is_fixed && is_plain && first.find("  ") == std::string::npos) return first;
    const std::string pattern = literal(first);
    return is_fixed || pattern.ends_with(R"(\s*)") ? pattern : pattern + R"(\s*)";
  }

  // Only the numbers that matter, each with its label.
  std::string brief_pattern(const std::map<size_t, std::string>& groups) const {
    std::string pattern;
    for (const auto& [column, group] : groups) {
      const std::string& before = rows_[0][column].before;
      if (column == 0 && before == "[" && first_fraction(0) != 0) return R"(^\[)" + group + R"(\])";
      const std::string label = label_in(before);
      const size_t start = label.empty() ? before.size() : lowercase(before).rfind(label);
      if (column > 0 && groups.contains(column - 1) && trim(before.substr(0, start)).empty()) {
        pattern += lead(column, 0);
      } else {
        pattern += (!pattern.empty() ? R"(.*?\b)"
                    : label.empty()  ? R"(\b)"
                                     : "") +
                   (label.empty() ? "" : lead(column, start));
      }
      pattern += group;
      if (label.empty()) pattern += "/" + rows_[0][column + 1].number + R"(\b)";
    }
    return pattern;
  }

  // Every word of the line, for when the brief one matches others too.
  std::string whole_pattern(const std::map<size_t, std::string>& groups) const {
    static const Pattern word("(?P<word>[[:alpha:]]+)");
    std::string pattern = "^";
    for (size_t column = 0; column < rows_[0].size(); ++column) {
      for (std::string_view rest = rows_[0][column].before; auto match = word.take_match(rest);)
        pattern += "[^[:alnum:]]*?" + (*match)["word"];
      pattern += "[^[:alnum:]]*?";
      if (column + 1 < rows_[0].size())
        pattern += groups.contains(column) ? groups.at(column) : R"(\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?)";
    }
    return pattern + "$";
  }

  std::vector<std::string> lines_;
  std::vector<Pieces> rows_;
};

// Lines of other kinds may match too, as those of a later phase do, as long as the count goes on through
// them. Takes their steps in.
bool reads_as_meant(ProgressGuess& guess, const std::vector<std::string>& lines) {
  const Pattern pattern(guess.pattern);
  std::vector<int64_t> steps;
  std::vector<std::pair<int64_t, int64_t>> counts;
  for (const std::string& line : lines) {
    for (std::string_view rest = line; auto match = pattern.take_match(rest);) {
      std::erase((*match)["step"], ',');
      steps.push_back(parse_integer((*match)["step"]).value_or(-1));
      counts.emplace_back(parse_integer((*match)["epoch"]).value_or(0), steps.back());
    }
  }
  const bool is_a_bar = guess.pattern.find(R"(<step>\d+)/)") != std::string::npos;
  const bool counts_on = std::is_sorted(counts.begin(), counts.end()) &&
                         (is_a_bar || std::adjacent_find(counts.begin(), counts.end()) == counts.end());
  if (steps != guess.steps && (!counts_on || steps.size() < guess.steps.size())) return false;
  guess.steps = steps;
  return true;
}

}  // namespace

std::vector<ProgressGuess> guess_progress(const std::vector<std::string>& lines) {
  std::map<std::string, Kind> kinds;
  for (const std::string& line : lines) {
    if (line.size() > longest_line) continue;
    Pieces pieces = pieces_of(line);
    Kind& kind = kinds[kind_of(pieces)];
    kind.add(line, std::move(pieces));
  }
  std::multimap<double, ProgressGuess, std::greater<>> ranked;
  for (const auto& [name, kind] : kinds) {
    for (auto& [score, guess] : kind.guesses()) ranked.emplace(score, std::move(guess));
  }
  std::vector<ProgressGuess> guesses;
  for (auto& [score, guess] : ranked) {
    const auto is_alike = [&guess = guess](const ProgressGuess& other) {
      return other.steps == guess.steps && other.example == guess.example;
    };
    if (guesses.size() < most_guesses && reads_as_meant(guess, lines) &&
        std::ranges::none_of(guesses, is_alike))
      guesses.push_back(std::move(guess));
  }
  return guesses;
}

}  // namespace derail
