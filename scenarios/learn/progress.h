// The numbers in a job's output that count up, any of which may be its step. Their labels only say which to
// try first.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace derail {

struct ProgressGuess {
  std::string pattern;
  std::string example;
  std::vector<int64_t> steps;  // As the pattern reads them.
  bool has_epochs = false;     // The steps start again in each.
  bool is_labelled = false;    // As a step or an epoch, or as a part of a total.
};

// The lines are one task's. The likeliest comes first.
std::vector<ProgressGuess> guess_progress(const std::vector<std::string>& lines);

}  // namespace derail
