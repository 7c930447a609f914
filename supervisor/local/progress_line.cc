#include "derail/supervisor/local/progress_line.h"

#include "derail/core/history_format.h"
#include "derail/core/text.h"

namespace derail {
namespace {

// Logs write "0007", and "1,000" or "1_000".
std::optional<int64_t> parse_count(std::string text) {
  std::erase_if(text, [](char c) { return c == ',' || c == '_' || c == ' '; });
  const std::optional<int64_t> count = parse_integer(text);
  return count ? std::optional(bounded_step(*count)) : std::nullopt;
}

}  // namespace

std::vector<ProgressMatch> read_progress(const Pattern& pattern, std::string_view line, bool is_redrawn) {
  std::vector<ProgressMatch> matches;
  while (const auto groups = pattern.take_match(line)) {
    ProgressMatch& match = matches.emplace_back();
    for (const auto& [name, text] : *groups) {
      if (name == "step" || name == "epoch") {
        (name == "step" ? match.step : match.epoch) = parse_count(text);
      } else {
        match.values.emplace_back(name, text);
      }
    }
    match.is_empty_bar = is_redrawn && match.step == 0 && match.values.empty();
  }
  return matches;
}

}  // namespace derail
