// Guesses the pattern of a job's progress from what it has printed.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace derail {

struct ProgressGuess {
  std::string pattern;
  std::string example;
  std::vector<int64_t> steps;  // As the pattern reads them.
  bool has_epochs = false;     // The steps start again in each.
  bool has_loss = false;
};

// The lines are one task's. Nothing if no kind of line has a number that counts up.
std::optional<ProgressGuess> guess_progress(const std::vector<std::string>& lines);

}  // namespace derail
