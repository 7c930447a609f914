// The account of a run, as it happens.
#pragma once

#include <set>

#include "derail/core/history.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail::cli {

class LiveLog {
 public:
  void tell(const Event& event);

 private:
  void say(const std::string& lines) const;

  void on(const JobStarted& start) const;
  void on(const TaskAdded& added) const;
  void on(const FaultFired& fault) const;
  void on(const FaultMisfired& misfire) const;
  void on(const FaultHealed& healing) const;
  void on(const Crashed& crash) const;
  void on(const StopRequested& stop) { stopped_.insert(stop.who); }
  void on(const TaskExited& exit) const;
  void on(const Stalled& stall) const;
  void on(const Restarted& restart);
  void on(const Resumed& resume);
  void on(const StepReported& step);
  void on(const NodeLost& loss) const;
  void on(const Leaked& leak) const;
  void on(const CallReached& reached) const;
  void on(const FaultFelt& felt) const;

  Duration now_{};
  std::set<Attempt> stopped_;
  bool awaits_resume_ = false;
  std::optional<int64_t> last_resume_;
};

// A baseline runs in silence, so its crash or its last words have not been shown yet.
void describe_event(const History& baseline);

// With its first word in the colour of the verdict.
std::string painted(const std::string& summary, Verdict verdict);

}  // namespace derail::cli
