// Watches a job that derail knows nothing about, to learn what a scenario has to say of it.
#pragma once

#include "derail/scenarios/init/places.h"
#include "derail/scenarios/init/progress.h"
#include "derail/scenarios/testbed.h"

namespace derail {

struct Survey {
  std::optional<std::string> failure;  // Why the run did not complete, if it did not.
  History history;
  bool has_seen_files = false;  // Not without ptrace.
  Places places;
  std::optional<ProgressGuess> progress;  // Unless the job has a pattern, or reports through the library.
  std::optional<Fault> fault;             // One that is sure to fire, and after a whole save.
};

// It runs the job in a copy of its source: once, or again if files of an earlier run turn out to be in the
// way. What the job says of `checkpoints` and `progress` is not guessed.
Survey survey(const Job& job, const std::function<void(std::string_view)>& on_output,
              const std::function<void(const std::string&)>& on_stage);

// A scenario file for the job, with comments, to be put into `folder`.
std::string draft_scenario(const Job& job, const Survey& seen, const Path& folder);

}  // namespace derail
