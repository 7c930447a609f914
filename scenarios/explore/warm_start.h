// Decides whether a Python job's trials may be forked from warm interpreters, and from which
// (docs/explore.md).
//
// Invariant: no attempt gets an interpreter that an earlier attempt of its line has had. Number 0 serves
// first attempts, and 1 and 2 share the second. If a third is to follow, the second has 1 and the third 2. A
// job of one process whose crash states all go back to a cold run has no 2, since 0 can stand in for that.
#pragma once

#include "derail/scenarios/engine/timing_profile.h"
#include "derail/scenarios/engine/trial_pool.h"
#include "derail/scenarios/explore/trial.h"
#include "derail/supervisor/python/interpreters.h"

namespace derail {

class WarmStart {
 public:
  WarmStart(Testbed& testbed, const Job& job, const ExploreOptions& options);

  // For the first baseline, or for a resume from it. Both come before the job's checkpoints may be known.
  // Empty if nothing is to be recorded.
  static Path install_recorder(Testbed& testbed, const Job& job, const ExploreOptions& options,
                               const Timeline* resumed_from);

  // Starts the interpreters if that pays, and keeps them unless a warm resume ends otherwise than a cold one.
  void prepare(const Baseline& learned, const Timeline& clean_run, bool has_recorded_a_resume,
               Deadline deadline);

  bool is_on() const { return interpreters_.has_value(); }
  void give_up(const std::string& reason);

  // How many passes have to be repeated cold, at the least.
  int smallest_cold_sample() const;

  // Null for a cold start.
  std::shared_ptr<const WarmPlan> plan_for_clean_run() const { return plan_with({{0, {0}}}); }
  std::shared_ptr<const WarmPlan> plan_for(const Trial& trial) const;

  Exploration::WarmStartSummary summary() const { return summary_; }

 private:
  std::shared_ptr<const WarmPlan> plan_with(const std::map<int, std::vector<int>>& by_attempt) const;
  Path recorder() const;
  void note_changing(const Job& job, const std::string& path);
  void learn(const Path& resumed_run);
  void start_interpreters(Duration patience);

  Testbed& testbed_;
  const ExploreOptions& options_;
  bool has_recorded_entropy_;  // Then first attempts are cold.
  std::set<Path> changing_;
  int spare_ = 2;  // The interpreter that stands for number 2.
  std::vector<PythonProgram> programs_;
  std::optional<Interpreters> interpreters_;
  Exploration::WarmStartSummary summary_;
};

bool ends_alike(const Trial& trial, const TrialResult& first, const TrialResult& second);
std::string describe_difference(const TrialResult& warm, const TrialResult& cold);

}  // namespace derail
