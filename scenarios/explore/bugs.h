// Sorts the failed trials by their cause, so that one bug is one finding.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

struct Bug {
  enum class Cause {
    no_fault,        // It shows without any fault, or with ranks held back.
    over_the_limit,  // More steps are lost than the file allows.
    any_resume,      // It shows after a crash between saves.
    torn_save,       // Only after a crash within one.
    second_resume,   // Only once a resumed job has crashed too.
    other_fault,     // Only after a fault that is more than a kill.
  };

  Cause cause = Cause::torn_save;
  FaultFamily family = FaultFamily::kill;
  FindingKind kind = FindingKind::resume_failed;
  std::vector<const Trial*> trials;  // The one that shows it best comes first.

  const Trial* next_safe =
      nullptr;  // Of a torn save: the first crash point after that one which is safe again.
};

struct Explanation {
  std::string diagnosis;        // "a save can tear"
  std::string advice;           // What was seen, and what would put that right.
  bool is_about_state = false;  // The names of what is lost would say more.
};

// `resume_flags` are those that the job may need.
Explanation explain(const Bug& bug, const std::vector<std::string>& resume_flags);

std::vector<Bug> find_bugs(const std::deque<Trial>& trials, const PathNormalizer& normalizer);

}  // namespace derail
