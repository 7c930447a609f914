// The trials of one exploration: plans them as their timelines come in, and runs them in order.
#pragma once

#include "derail/scenarios/explore/slots.h"
#include "derail/scenarios/explore/twins.h"
#include "derail/scenarios/explore/warm_start.h"

namespace derail {

class Agenda {
 public:
  struct Means {
    Testbed& testbed;
    const WarmStart& warm;
    const Pace& pace;
    int slots = 1;
    std::optional<Clock::time_point> deadline;
  };

  Agenda(Subject& subject, Timeline baseline, const ExploreOptions& options, const Means& means);

  // Until all are done, the budget has run out, or derail is interrupted.
  void work();

  // For the next `work`. One that `is_urgent` runs whatever the budget.
  void repeat(Trial& trial, bool is_urgent);

  // Takes back what warm trials have shown. A failure stands until it has been tried again.
  void repeat_all_warm();

  // Gives each trial its twin's result, and judges where they resumed. `work` and `repeat` undo that.
  void settle();

  std::deque<Trial>& trials() { return trials_; }
  uint64_t plan() const { return plan_; }
  bool has_left_to_others(FaultFamily family) const { return left_to_others_.contains(family); }

 private:
  void add(std::vector<Trial> trials);
  void deal_out(Trial& trial, size_t place);
  void add_points_of(const Timeline& timeline);
  void add_timeline_of(Trial& trial, const Path& journal);
  void work_in(int slots);
  void start(Trial& trial, Slots& slots);
  void finish(Trial& trial, TrialResult result, const Path& journal);
  void note_done(bool has_failed);
  void unsettle();

  Subject& subject_;
  const ExploreOptions& options_;
  Means means_;
  Twins twins_;
  int journals_ = 0;
  std::deque<Timeline> timelines_;   // The baseline's comes first.
  const Timeline* first_ = nullptr;  // The first one that is explored.
  size_t orders_pending_ = 0;
  std::map<size_t, const Timeline*> given_;  // By the number of the trial that it comes from.
  std::deque<Trial> trials_;
  std::vector<TrialResult> unsettled_;
  std::multimap<int, Trial*> queue_;
  uint64_t plan_ = 0;
  std::set<FaultFamily> left_to_others_;
  int64_t started_ = 0;
  int64_t done_ = 0;
  int64_t failed_ = 0;
};

}  // namespace derail
