// Sorts the failed trials by their cause, so that one bug is one finding.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

struct Bug {
  enum class Cause {
    no_fault,       // It shows without any fault, or with ranks held back.
    any_resume,     // It shows after a crash between saves.
    torn_save,      // Only after a crash within one.
    second_resume,  // Only once a resumed job has crashed too.
    other_fault,    // Only after a fault that is more than a kill.
  };

  Cause cause = Cause::torn_save;
  FaultFamily family = FaultFamily::kill;
  std::string kind;
  std::vector<const Trial*> trials;  // The one that shows it best comes first.

  std::string diagnosis() const;  // "a save can tear"
  std::string usual_fix() const;
};

std::vector<Bug> find_bugs(const std::deque<Trial>& trials, const Naming& naming);

}  // namespace derail
