// Learns a job by experiment, and makes its baseline (docs/concepts.md).
//
// The experiments are a run without faults, a resume from one of its saves, and further runs without faults.
// After each, everything is worked out afresh from all of them. What the user has given is never changed.
#pragma once

#include "derail/scenarios/learn/first_run.h"
#include "derail/scenarios/learn/learned_facts.h"
#include "derail/scenarios/result/scenario_result.h"

namespace derail {

class Learner {
 public:
  // The scenario has no faults. What keeps the job from being judged goes into `result`.
  Learner(Scenario scenario, LearnOptions options, ScenarioResult& result);

  // The first run and the resume. False if there is nothing to go on with.
  bool begin();

  // Returns how the run differs from the first. The last one that was added is the second baseline.
  std::vector<std::string> add_clean_run(std::shared_ptr<const WarmPlan> warm = {});
  void drop_last_clean_run();

  // If the clean runs differ, this changes the scenario as engine/noise.h says. True if it has, and all is to
  // be learned again from `begin` on, with a new testbed.
  bool adapt_to_noise();

  // All of the above, with no warm start.
  bool make_clean_runs();

  // Says what was learned, and what that leaves open. False if trials would be no use.
  bool conclude();

  // Once trials have failed or given warnings: a clock may have moved on since the clean runs, or the machine
  // may have changed. Makes one more. True if that has changed how trials are judged.
  bool recheck_baseline();
  // Why that run failed, if it did.
  const std::optional<std::string>& later_failure() const { return later_failure_; }

  Testbed& testbed() const { return *first_.testbed; }
  Baseline& baseline() { return baseline_; }
  const Timeline& timeline() const { return timeline_; }
  Timeline take_timeline() { return std::move(timeline_); }
  const LearnedFacts& learned() const { return learned_; }
  bool has_failed_with_recorder() const { return first_.has_failed_with_recorder; }
  bool has_resumed_with_recorder() const { return has_resumed_with_recorder_; }  // And has finished.

 private:
  void announce(const std::string& stage) const;
  std::vector<std::string> differences_between_clean_runs() const;
  bool measure_spread();
  bool accept(const History& history);
  bool is_out_of_time();
  Scenario scenario_for_experiments() const;
  std::vector<Save> saves_by_likeliest_steps(Timeline run) const;
  void resume_once();
  // It becomes the resume that is analysed. Returns its history.
  History resume_from(const Timeline& timeline, const Cut& cut, const Path& import_recorder = {});
  void try_unread_save();
  void find_held_numbers();

  // What follows from the experiments so far, in learner_analysis.cc.
  void analyse();
  SaveLayout layout_where_given(const History& run, const std::set<std::string>& restored) const;
  void choose_files(const Observation& first, const std::optional<Observation>& resumed);
  std::shared_ptr<const SaveLayout> learn_save_layout(const std::optional<Observation>& resumed);

  void report();

  const Scenario original_;
  Scenario given_;  // With the changes for its noise.
  LearnOptions options_;
  ScenarioResult& result_;
  FirstRun first_;  // Without what was seen, which is in these two.
  StoredObservation first_seen_;
  TimingProfile first_timing_;
  Path first_save_;  // A snapshot.
  std::optional<StoredObservation> resumed_;
  bool has_resumed_with_recorder_ = false;
  std::vector<StoredObservation> later_runs_;
  std::set<double> held_numbers_;
  int fewest_saves_ = 0;
  std::optional<std::string> later_failure_;
  History failed_run_;
  std::optional<StepCounter> counter_;
  Baseline baseline_;
  Timeline timeline_;
  LearnedFacts learned_;
  bool is_concluded_ = false;

  Judgement earlier_judgement_;  // From before any run.
  std::optional<Scenario>
      before_change_;  // To go back to, if the job fails with the last change for its noise.
  bool may_adapt_ = true;
  bool is_measuring_ = false;
  double spread_ = 0;
  std::string why_noise_stays_;
  std::vector<std::string> known_clocks_;  // The same entropy would hide a run's random id.
};

}  // namespace derail
