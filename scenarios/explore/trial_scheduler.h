// Runs the trials of one exploration in order, and leaves out those that another's result stands for.
#pragma once

#include <deque>

#include "derail/scenarios/engine/trial_pool.h"
#include "derail/scenarios/explore/failing_windows.h"
#include "derail/scenarios/explore/finished_resumes.h"
#include "derail/scenarios/explore/known_hangs.h"
#include "derail/scenarios/explore/remembered_passes.h"
#include "derail/scenarios/explore/state_deduplicator.h"
#include "derail/scenarios/explore/trial_planner.h"
#include "derail/scenarios/explore/trial_queue.h"
#include "derail/scenarios/explore/warm_start.h"

namespace derail {

class TrialScheduler {
 public:
  struct Resources {
    Testbed& testbed;
    const WarmStart& warm;
    RememberedPasses& passes;
    int slots = 1;
  };

  TrialScheduler(Baseline& baseline, Timeline clean_run, const ExploreOptions& options,
                 const Resources& resources);

  // Until all are done, the deadline has passed, or derail is interrupted. Then gives each duplicate the
  // result of the trial that stands for it.
  void run(Deadline deadline);
  // Judges those that the budget has left waiting, and that need no run of their own.
  void merge_waiting();

  // These are for the next `run`, in which they come first. A result stands until there is a new one.
  void repeat(Trial& trial);
  // Discards the passes of warm trials, and queues them again.
  void repeat_all_warm();
  // Discards the passes of rebuilt crash states, and queues them as real kills.
  void repeat_with_real_kills();

  std::deque<Trial>& trials() { return trials_; }
  const TrialPlanner& planner() const { return planner_; }

 private:
  void add(std::deque<Trial> trials);
  void enqueue(Trial& trial);
  bool recall(Trial& trial);
  bool merge(Trial& trial);
  void merge_left_out();
  bool take_up_left_out();
  void judge_duplicates();
  void learn_about_kind(const Trial& trial, const Trial& tried);
  bool withdraw_doubted_passes();
  bool settle_merges();
  void start(Trial& trial, TrialPool& pool);
  void finish(Trial& trial, TrialResult result, const Path& journal);
  void note_done(bool has_failed);

  Baseline& baseline_;
  const ExploreOptions& options_;
  Resources resources_;
  StateDeduplicator deduplicator_;
  FailingWindows windows_;
  bool needs_file_accesses_;  // Following them slows a cold start down.
  FinishedResumes finished_;
  KnownHangs hangs_;
  TrialPlanner planner_;
  int journals_ = 0;

  std::deque<Trial> trials_;
  TrialQueue queue_;
  std::set<std::string_view> shapes_;  // The values of Trial::shape that already have a trial.
  int64_t started_ = 0;
  int64_t done_ = 0;
  int64_t failed_ = 0;
};

}  // namespace derail
