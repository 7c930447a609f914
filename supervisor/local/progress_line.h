// What a line of a job's output says of its progress.
#pragma once

#include "derail/core/history.h"
#include "derail/inject/pattern.h"

namespace derail {

struct ProgressMatch {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  ReportedValues values;
  bool is_empty_bar = false;  // A bar at 0, which is drawn before any step and also before a restore.
};

// Ranks that share a pipe can put two reports on one line.
std::vector<ProgressMatch> read_progress(const Pattern& pattern, std::string_view line, bool is_redrawn);

}  // namespace derail
