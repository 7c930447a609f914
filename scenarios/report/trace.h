// Runs in the JSON trace format of Chrome, which Perfetto opens: a process for each run, and a thread for
// each task.
#pragma once

#include "derail/scenarios/report/saved_runs.h"

namespace derail {

class Trace {
 public:
  void add(const ScenarioReport& scenario, const SavedRun& run);
  std::string finish() const;

 private:
  std::string events_;
  int last_id_ = 0;  // Of processes and threads, which have to differ from all others.
  size_t steps_ = 0;
};

}  // namespace derail
