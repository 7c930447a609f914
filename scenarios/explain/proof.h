// Finds the fewest parts of the state with which a resume rejoins the uninterrupted run.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace derail {

struct Suspect {
  std::string id;
  int priority = 0;  // As in StatePart.
};

struct Proof {
  bool has_rejoined = false;
  std::vector<std::string> needed;     // Without any one of these it does not.
  std::vector<std::string> unsettled;  // These were put back too, and the trials ran out.
};

// `rejoins` runs a trial with those parts put back. With none the job is known not to rejoin.
Proof find_needed_parts(std::vector<Suspect> suspects, int most_trials,
                        const std::function<bool(const std::vector<std::string>&)>& rejoins);

// Generators, optimizers and the like, which mostly matter if they differ.
inline bool is_likely_cause(int priority) { return priority <= 1; }

}  // namespace derail
