// The small parsers of flags and names, each on every line.
#include "derail/checkpoint/layout.h"
#include "derail/core/clock.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/inject/file_call.h"
#include "harness.h"

namespace derail::fuzz {

void try_input(std::string_view input) {
  std::vector<std::string> words;
  for (const std::string_view line : split(input, '\n')) {
    const std::string& word = words.emplace_back(line);
    if (const auto duration = parse_duration(line))
      require(duration->count() >= 0 && *duration <= std::chrono::days(365), "a duration is at most a year");
    if (const auto signal = parse_signal(line))
      require(parse_signal(signal_name(*signal)) == signal, "a signal's name stands for it");
    if (const auto integer = parse_integer(line))
      require(parse_number(line) == static_cast<double>(*integer), "an integer is a number");
    if (const auto step = step_of_folder(word))
      require(checkpoint_folder("", *step) == normalized(word).filename(), "a step has one folder");
    require(rank_in(word).value_or(0) >= 0, "a rank is not negative");
  }
  require(join_ranges(words).size() <= 3 * input.size(), "folded names stay short");
}

}  // namespace derail::fuzz
