#include "derail/scenarios/init/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr size_t longest_line = 1000;
constexpr const char* count_pattern = R"(\d+(?:,\d{3})*)";
constexpr const char* real_pattern = R"([-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|(?i:nan|inf)))";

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
    kind += '#';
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

  // Patterns for these lines, the simplest first, and how likely it is that they are the progress.
  std::vector<ProgressGuess> guesses(double& score) const {
    const size_t epoch = column_named("epoch|^ep$");
    size_t step = column_named("step|^iter|^it$|update|batch(_?i[dx]+)?$");
    // As in "Epoch 2 [30/50]".
    if (step == none && counts_up(epoch)) step = first_fraction(epoch + 1);
    const bool has_epochs =
        step != none && epoch < step && !counts(step).empty() && !counts_up(step) && counts_up(epoch);
    if (!has_epochs && !counts_up(step)) step = none;
    double weight = step != none ? 100 : 10;
    if (step == none && counts_up(epoch)) step = epoch;
    if (step == none && counts_up(first_fraction(0))) {
      step = first_fraction(0);
      weight = 1;
    }
    if (step == none) return {};

    ProgressGuess guess{
        .example = lines_[lines_.size() / 2], .steps = counts(step), .has_epochs = has_epochs};
    std::map<size_t, std::string> groups = {{step, count_group("step", step)}};
    if (has_epochs) groups[epoch] = count_group("epoch", epoch);
    // A bar that is drawn again for the same step shows whichever loss is at hand.
    const size_t loss = column_named("loss");
    guess.has_loss =
        loss != none && std::adjacent_find(guess.steps.begin(), guess.steps.end()) == guess.steps.end();
    if (guess.has_loss)
      groups[loss] = fmt::format("(?P<loss>{})", ends_with_a_blank(loss) ? R"(\S+)" : real_pattern);
    score = weight * (loss != none ? 4 : 1) * (1 - 1 / static_cast<double>(rows_.size() + 1));
    std::vector<ProgressGuess> found(2, guess);
    found[0].pattern = brief_pattern(groups);
    found[1].pattern = whole_pattern(groups);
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

  bool counts_up(size_t column) const {
    if (column == none) return false;
    const std::vector<int64_t> values = counts(column);
    return !values.empty() && std::is_sorted(values.begin(), values.end()) && values.front() < values.back();
  }

  template <typename Test>
  bool all_rows(Test test) const {
    return std::all_of(rows_.begin(), rows_.end(), test);
  }

  bool is_constant(size_t column) const {
    return all_rows([&](const Pieces& row) { return row[column].number == rows_[0][column].number; });
  }

  bool ends_with_a_blank(size_t column) const {
    return all_rows([&](const Pieces& row) {
      const Piece& next = row[column + 1];
      return next.before.starts_with(' ') || (next.before.empty() && next.number.empty());
    });
  }

  std::string count_group(const char* name, size_t column) const {
    const bool is_plain =
        all_rows([&](const Pieces& row) { return row[column].number.find(',') == std::string::npos; });
    return fmt::format("(?P<{}>{})", name, is_plain ? R"(\d+)" : count_pattern);
  }

  // What stands before a number, from `start` on and without its sign.
  std::string lead(size_t column, size_t start) const {
    const auto text_of = [&](const Pieces& row) {
      std::string text = row[column].before.substr(std::min(start, row[column].before.size()));
      if (text.ends_with('-') && label_in(text).find("loss") != std::string::npos) text.pop_back();
      return text;
    };
    std::string first = text_of(rows_[0]);
    const bool is_fixed = all_rows([&](const Pieces& row) { return text_of(row) == first; });
    const bool is_plain = std::all_of(first.begin(), first.end(), [](unsigned char c) {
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
  const bool is_a_bar = !guess.has_loss && guess.pattern.find(R"(<step>\d+)/)") != std::string::npos;
  const bool counts_on = std::is_sorted(counts.begin(), counts.end()) &&
                         (is_a_bar || std::adjacent_find(counts.begin(), counts.end()) == counts.end());
  if (steps != guess.steps && (!counts_on || steps.size() < guess.steps.size())) return false;
  guess.steps = steps;
  return true;
}

}  // namespace

std::optional<ProgressGuess> guess_progress(const std::vector<std::string>& lines) {
  std::map<std::string, Kind> kinds;
  for (const std::string& line : lines) {
    if (line.size() > longest_line) continue;
    Pieces pieces = pieces_of(line);
    Kind& kind = kinds[kind_of(pieces)];
    kind.add(line, std::move(pieces));
  }
  std::multimap<double, ProgressGuess, std::greater<>> ranked;
  for (const auto& [name, kind] : kinds) {
    double score = 0;
    for (ProgressGuess& guess : kind.guesses(score)) ranked.emplace(score, std::move(guess));
  }
  for (auto& [score, guess] : ranked) {
    if (reads_as_meant(guess, lines)) return guess;
  }
  return std::nullopt;
}

}  // namespace derail
