// One thing to try on the job, and what came of it.
#pragma once

#include "derail/scenarios/explore/explorer.h"
#include "derail/scenarios/explore/timeline.h"

namespace derail {

// In finished steps. A log that skips steps leaves a range.
struct Resumption {
  int64_t at_least = 0;
  int64_t at_most = 0;
};

struct TrialResult {
  std::vector<Finding> findings;
  bool has_landed = true;
  std::optional<Resumption> resumed;
  std::optional<int64_t> struck_at;  // The step, unless training was over by the end of that attempt.
  bool has_read_a_checkpoint = false;
  bool was_unhandled = false;  // The first victim died of the signal, with no handler of its own.
  bool has_crossed_mounts = false;
  bool is_ahead = false;  // It resumed from a step that the job had not reached.
  std::string source;     // The line that made the call at which the fault came.
  bool was_warm = false;
  uint64_t wording = 0;  // A digest of the kinds of line that the job printed.
  std::vector<std::string> ignored_files;
  Duration elapsed{};

  const Finding* error() const;
};

std::string encode(const TrialResult& result);
TrialResult decode_result(const std::string& text);

struct Trial {
  enum class State { waiting, running, done, identical, skipped };

  FaultFamily family = FaultFamily::kill;

  // A state that is built from the journal, unless there are `live` faults. Then the job runs from its start,
  // and the cut, if it has operations, says which call they are aimed at.
  const Timeline* timeline = nullptr;
  Cut cut;
  std::optional<std::vector<Fault>> live;

  int priority = 0;           // The lowest goes first.
  bool is_reference = false;  // Tried only to learn where a kill would have let the job resume.
  std::string journal_title;  // If it is set, this run becomes a timeline too.

  bool is_for_another_shard = false;  // Then it is a reference here.
  bool must_be_cold = false;
  State state = State::waiting;
  const Trial* twin = nullptr;  // The one whose state is the same.
  TrialResult result;
  int64_t floor = 0;  // The step from which it had to resume, if it did not.
  size_t number = 0;
  Path folder;

  bool is_known() const { return (state == State::done || state == State::identical) && result.has_landed; }
  // A state from the journal in which nothing is lost, as a kill leaves it.
  bool is_plain_crash() const { return !live && cut.lose == Loss::nothing; }
  bool is_at_a_call() const { return timeline != nullptr && (cut.operations > 0 || cut.bytes); }
};

// What all trials of a job share.
struct Subject {
  Scenario scenario;  // With the time-outs that the baselines suggest, and no faults.
  Runs clean;
  Naming naming;
  int64_t stride = 1;        // The most steps between two reports.
  std::vector<Fault> order;  // What makes a resumed run's calls come in a repeatable order.
};

// The scenario that does the same from the job's start.
Scenario replay_of(const Subject& subject, const Trial& trial);

// "after worker-0's rename of a to b".
std::string describe(const Trial& trial);

// As in RunOptions.
struct TrialMeans {
  Path journal;
  Path import_recorder;
  std::shared_ptr<const WarmPlan> warm;
};

// Takes the whole workspace, and keeps no logs.
TrialResult run_alone(Testbed& testbed, const Subject& subject, const Trial& trial, const TrialMeans& means);

// These run in a slot.
TrialResult run_trial(Testbed& testbed, const Subject& subject, const Trial& trial, const TrialMeans& means);
TrialResult run_replay(Testbed& testbed, const Subject& subject, const Scenario& replay, const Path& folder);

// Of a trial that was journalled.
Timeline timeline_of(const Subject& subject, const Trial& trial, const Path& journal);

}  // namespace derail
