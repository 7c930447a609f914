// What a check is given. A check is a pure function of a scenario and its histories:
//
//   void NAME(const Evidence& evidence, Judgement& judgement);
//
// It adds findings, or confirms what it has seen to hold, and leaves the findings of others alone: only
// `reconcile` takes any back. To add one, define it in this namespace and list it below.
#pragma once

#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/spec/scenario.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail::checks {

struct Evidence {
  const Scenario& scenario;
  const Runs& runs;
  const RunAnalysis& analysis;  // Of the trial, as are the next two.
  const History& history;
  const ExitAttribution& exits;

  // Every fault took place and nobody pressed Ctrl-C. Otherwise an unmet expectation says nothing of the job.
  bool went_as_planned;
};

// In this order, causes come before their consequences.
#define DERAIL_CHECKS(CHECK) \
  CHECK(failures)            \
  CHECK(signal_answers)      \
  CHECK(exit_statuses)       \
  CHECK(lasting_volumes)     \
  CHECK(stale_saves)         \
  CHECK(faults_fired)        \
  CHECK(outcome)             \
  CHECK(expected_crashes)    \
  CHECK(expected_hang)       \
  CHECK(expected_exit_codes) \
  CHECK(peers_exit_in_time)  \
  CHECK(resumed_in_place)    \
  CHECK(fallbacks)           \
  CHECK(recovered_in_time)   \
  CHECK(ranks_agree)         \
  CHECK(same_as_baseline)    \
  CHECK(exact_state)         \
  CHECK(expected_values)     \
  CHECK(same_records)        \
  CHECK(expected_output)     \
  CHECK(expected_files)      \
  CHECK(nothing_left)        \
  CHECK(limitations)         \
  CHECK(reconcile)

#define DERAIL_DECLARE_CHECK(name) void name(const Evidence& evidence, Judgement& judgement);
DERAIL_CHECKS(DERAIL_DECLARE_CHECK)

// Questions that several checks ask.
bool have_all_faults_landed(const Scenario& scenario, const History& history, const ExitAttribution& exits);
bool is_expected(const Expectations& expect, const AttemptRecord& ending, const Crashed& crash);
// Not every look at a silent job before its kill shows one.
bool is_a_hang(const Evidence& evidence, const Timed<Stalled>& stall);
// Whether a restart may have begun training anew, which gives another result in a job without a seed.
bool may_have_started_over(const RunAnalysis& analysis);
bool may_have_started_over(const Restore& restore);
// Whether this is a checkpoint of another step than the baseline's last, which is then bound to differ.
bool is_save_of_another_step(const Evidence& evidence, const Compared& output);

}  // namespace derail::checks
