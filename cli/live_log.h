// Prints a run's events on the terminal as they happen.
#pragma once

#include <set>

#include "derail/core/history.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail::cli {

class LiveLog {
 public:
  void print_event(const Event& event);

 private:
  void print_lines(const std::string& lines) const;

  void on(const JobStarted& start) const;
  void on(const TaskAdded& added) const;
  void on(const FaultFired& fault) const;
  void on(const FaultMisfired& misfire) const;
  void on(const FaultHealed& healing) const;
  void on(const Crashed& crash) const;
  void on(const StopRequested& stop) { stopped_.insert(stop.who); }
  void on(const TaskExited& exit) const;
  void on(const RankExited& exit) const;
  void on(const RequeueRequested& request) const;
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

// Nothing is printed while a baseline runs. If it fails, this shows its events and last lines of output.
void print_baseline_events(const History& baseline);

// With its first word in the colour of the verdict.
std::string painted(const std::string& summary, Verdict verdict);

}  // namespace derail::cli
