// Who is to blame when a job stands still.
#pragma once

#include <set>
#include <string>

#include "derail/core/history.h"

namespace derail {

struct Diagnosis {
  std::set<std::string> culprits;  // Empty if the evidence names none.
  std::string summary;
};

Diagnosis diagnose(const Stalled& stall);

// "made no progress for 2 s".
std::string describe(const Stalled& stall);

// The stack of the workload's main thread. Empty if there is none.
const std::vector<Frame>& main_stack(const StalledTask& task);

}  // namespace derail
