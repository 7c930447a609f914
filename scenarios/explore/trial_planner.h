// Plans an exploration's trials as their timelines come in, and marks those that belong to other shards.
#pragma once

#include <deque>
#include <functional>

#include "derail/scenarios/explore/trial.h"

namespace derail {

// It owns the timelines, so it must outlive the trials.
class TrialPlanner {
 public:
  using OnPlanned = std::function<void(std::deque<Trial>)>;

  TrialPlanner(Baseline& baseline, const ExploreOptions& options, OnPlanned on_planned)
      : baseline_(baseline), options_(options), on_planned_(std::move(on_planned)) {}

  void begin(Timeline clean_run);
  // Once a trial has finished. `journal` is empty if it has failed, or was not journalled.
  void learn_from(const Trial& trial, const Path& journal);

  // A digest, which is equal in shards that have planned the same points.
  uint64_t plan() const { return plan_; }
  bool has_left_to_others(FaultFamily family) const { return left_to_others_.contains(family); }

 private:
  void plan_from_clean_run();
  void take_for_clean_run(const Trial& trial, const Path& journal);
  void add_timeline_of(const Trial& trial, const Path& journal);
  void add_points_of(const Timeline& timeline);
  void add(std::deque<Trial> trials);
  void assign_to_shard(Trial& trial, size_t place);

  Baseline& baseline_;
  const ExploreOptions& options_;
  OnPlanned on_planned_;

  std::deque<Timeline> timelines_;  // The baseline's comes first.
  bool has_planned_ = false;
  bool has_explored_one_ = false;
  size_t held_runs_pending_ = 0;
  std::map<size_t, const Timeline*> timeline_of_trial_;  // By the number of the trial that it comes from.

  uint64_t plan_ = 0;
  std::set<FaultFamily> left_to_others_;
};

}  // namespace derail
