// What a task prints: escape sequences, tracebacks and progress. The first line is the progress pattern.
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/supervisor/task/traceback.h"
#include "harness.h"

namespace derail::fuzz {
namespace {

std::optional<Pattern> pattern_in(std::string_view input) {
  try {
    return Pattern(std::string(input.substr(0, input.find('\n')).substr(0, 100)));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

void try_input(std::string_view input) {
  const std::optional<Pattern> progress = pattern_in(input);
  TracebackReader reader;
  for (const std::string_view raw : split(input, '\n')) {
    const std::string line = printable(raw);
    require(is_safe_to_print(line) && printable(line) == line, "one pass makes a line printable");
    reader.on_line(line);
    std::string_view rest = line;
    for (size_t matches = 1; progress && progress->take_match(rest); ++matches)
      require(matches <= line.size(), "every match moves on");
  }
  const auto traceback = reader.behind({.code = 1});
  require(!traceback || (!traceback->exception.message.empty() && traceback->exception.frames.size() <= 200),
          "a traceback has a message, and a bounded stack");
}

}  // namespace derail::fuzz
