// Runs in the JSON trace format of Chrome, which Perfetto opens: a process for each run, and a thread for
// each task.
#pragma once

#include <ostream>

#include "derail/scenarios/report/saved_runs.h"

namespace derail {

class Trace {
 public:
  Trace() = default;
  // It writes there as it goes, and `finish` returns only the rest.
  explicit Trace(std::ostream& out) : out_(&out) {}

  void add(const ScenarioReport& scenario, const SavedRun& run);
  std::string finish() const;

 private:
  std::ostream* out_ = nullptr;
  std::string text_ = "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n";
  bool has_events_ = false;
  int last_id_ = 0;  // Of processes and threads, which have to differ from all others.
  size_t steps_ = 0;
};

}  // namespace derail
