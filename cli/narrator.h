// The account of a run, as it happens.
#pragma once

#include <set>

#include "derail/core/history.h"

namespace derail::cli {

class Narrator {
 public:
  void tell(const Event& event);

 private:
  void say(const std::string& lines) const;

  void on(const JobStarted& start) const;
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
  void on(const Leaked& leak) const;

  Duration now_{};
  std::set<Attempt> stopped_;
  bool awaits_resume_ = false;
  std::optional<int64_t> last_resume_;
};

}  // namespace derail::cli
