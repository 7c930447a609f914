// Guesses from a job's file calls where it saves and what it produces. Paths are relative to its folder.
#pragma once

#include <set>

#include "derail/checkpoint/journal/journal.h"

namespace derail {

struct Places {
  std::vector<std::string> checkpoints;
  std::vector<std::string> outputs;  // The largest first. Without any other, the last save.
  std::vector<std::string> clocks;   // Keys in those that look like times.
  std::set<std::string> saved;       // Each file of a save.
  std::vector<std::string> others;   // Written too, and taken for logs or settings.
};

// `folder` is the job's as the run has left it, and `source` what it was a copy of.
Places guess_places(const Journal& journal, const Path& folder, const Path& source);

// What looks like the checkpoints of an earlier run, from which the job would resume instead of training.
std::vector<std::string> find_old_checkpoints(const Path& source);

// Links near its top to folders elsewhere that the user can write to. The job's copy leads there too.
std::vector<std::string> find_links_out(const Path& source);

}  // namespace derail
