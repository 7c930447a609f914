// Finds the writes to one file that lie between two which fail alike. A trial there could add no finding.
#pragma once

#include "derail/scenarios/explore/trial.h"

namespace derail {

class FailingWindows {
 public:
  // The failing trial before this one, if there is such a pair around it.
  const Trial* find(const Trial& trial) const;

  void learn_from(const Trial& trial);
  void forget_all() { files_.clear(); }

 private:
  using File = std::tuple<const Timeline*, NodeId, int>;  // With the count of saves.
  using Place = std::pair<size_t, std::optional<uint64_t>>;

  static std::optional<File> file_of(const Trial& trial);

  std::map<File, std::map<Place, const Trial*>> files_;
};

}  // namespace derail
