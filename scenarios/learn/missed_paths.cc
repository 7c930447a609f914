#include "derail/scenarios/learn/missed_paths.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"

namespace derail {

std::string advice_on_missed_path(const History& run, const Path& source, const Path& copy) {
  constexpr size_t most_lines = 50;
  const auto lines = run.all<LinePrinted>();
  for (size_t index = lines.size(); index-- > lines.size() - std::min(lines.size(), most_lines);) {
    std::string line = lines[index]->text;
    std::ranges::replace_if(
        line,
        [](char letter) { return std::string_view("'\"`(),:=").find(letter) != std::string_view::npos; },
        ' ');
    for (const std::string_view word : split(line, ' ')) {
      const Path wanted = normalized(copy / word);
      if (is_within(wanted, copy) || is_present(wanted)) continue;
      const Path relative = wanted.lexically_relative(copy);
      // An absolute path to somewhere else means the same from both.
      if (word.starts_with('/') && !is_within(wanted, copy.parent_path().parent_path())) continue;
      if (!is_present(source / relative)) continue;
      Path above = source;
      for (auto part = relative.begin(); part != relative.end() && *part == ".."; ++part)
        above = above.parent_path();
      return fmt::format(
          "; {} lies above the job's folder, which alone is copied. Run derail in {}, with `env -C {}` "
          "before the command",
          relative.native(), above.native(), shell_quoted(source.lexically_relative(above)));
    }
  }
  return {};
}

}  // namespace derail
