// The trials that have run to their end and passed, and which of them a later trial may rejoin.
//
// Invariant: a trial may end early only if one of its kind has finished from the same or an earlier save.
// So what a job keeps in mind of a crash's leftovers has had at least as long to break it.
#pragma once

#include <algorithm>

#include "derail/scenarios/explore/trial.h"

namespace derail {

class FinishedResumes {
 public:
  explicit FinishedResumes(const Baseline& baseline);

  bool has_failed(std::string_view shape) const {
    return kinds_.contains(shape) && kinds_.at(shape).has_failed;
  }
  // Whether trials of that shape have finished, and all have passed.
  bool is_trusted(std::string_view shape) const { return kinds_.contains(shape) && !has_failed(shape); }
  bool may_rejoin(const Trial& trial) const;

  // Whether the trial can rejoin another, or be rejoined.
  bool applies_to(const Trial& trial) const;

  // For such a trial. `known` gets those of the plan.
  std::shared_ptr<const RejoinPlan> plan_for(const Trial& trial, const CrashListing& listing,
                                             std::vector<const Trial*>& known) const;

  // `tried` is the trial itself, or the one that it is the same as.
  void learn_from(const Trial& trial, const Trial& tried);

  void learn_about_hook(HookTrust shown) { hook_ = std::max(hook_, shown); }

  void forget_all() {
    traces_.clear();
    kinds_.clear();
  }

 private:
  struct Kind {
    std::set<int> passed_after;  // Counts of saves.
    bool has_failed = false;
  };

  const Baseline& baseline_;
  std::set<std::string> varying_files_;
  std::set<std::string> restored_shapes_;
  std::set<VariableId> varying_variables_;
  int runs_made_twice_ = 0;
  HookTrust hook_ = HookTrust::unknown;
  std::map<int, std::vector<const Trial*>> traces_;  // By the count of saves.
  std::map<std::string_view, Kind> kinds_;           // By Trial::shape.
};

}  // namespace derail
