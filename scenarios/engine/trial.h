// One run with faults, and its judgement. `run`, `explore` and `chaos` differ only in which they ask for.
#pragma once

#include "derail/scenarios/engine/baseline.h"
#include "derail/scenarios/engine/rejoin.h"
#include "derail/scenarios/engine/timeline.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

struct TrialSpec {
  Scenario scenario;  // With every fault from the job's start on.
  Path folder;        // For the history and the logs, if any.

  // If it is set, the job does not run up to the crash that follows this timeline's faults. It is started on
  // the files that the crash would leave.
  const Timeline* timeline = nullptr;
  Cut cut;

  bool faults_may_miss = false;  // One that does not fire is no finding, and the others are judged.
  bool stops_peers_at_once = false;

  // As in RunOptions.
  bool name_call_sites = false;
  Path journal;
  Path import_recorder;
  std::shared_ptr<const WarmPlan> warm;
  std::optional<StateWatch> state;  // In place of the one that the scenario calls for.

  std::shared_ptr<const RejoinPlan> rejoin;  // Only with a `timeline`.
  // Likewise. It costs a cold start much, since imports look for thousands of files.
  bool records_file_accesses = true;
  bool repeats_for_missed_files = false;  // Without those, if it loses progress. Only the advice needs them.
};

// What the job did after its last restart, as far as an explanation needs it.
struct ResumeFacts {
  int64_t position = -1;      // Equal for resumes from the same place, and 0 for the beginning.
  bool has_restored = false;  // It was seen to go on from a save in the middle of training.
  bool is_ahead = false;      // It resumed from a step that the job had not reached.
  bool is_after_training = false;
  std::string due_file;                   // Of the save that it should have used.
  std::vector<std::string> files_read;    // Of earlier attempts' saves.
  std::vector<std::string> files_missed;  // That it looked for in vain.
  bool has_read_a_save_after_the_signal = false;
};

// What one fault cost.
struct FaultCost {
  bool has_fired = false;
  bool was_during_recovery = false;
  std::optional<Duration> to_detect;   // Until a task has ended, or the watchdog has fired.
  std::optional<Duration> to_recover;  // Until the first step afterwards.
  std::optional<int64_t> steps_lost;
};

struct TrialResult {
  std::vector<Finding> findings;  // The most severe first.
  bool has_landed = true;
  bool has_timed_out = false;
  // If the job made no progress: a digest of where its processes stood, or 0 unless all were blocked.
  std::optional<uint64_t> place_of_stall;
  bool was_bound_to_differ = false;  // It has no seed and started over, so its end was not compared.
  bool was_cut_off = false;          // The time budget ended it. Then nothing else is set.
  ResumeFacts resume;
  std::vector<FaultCost> costs;  // By fault, if they may miss or the storage is not local.

  // After a warning signal that the job has caught.
  int caught_signal = 0;
  std::optional<Duration> saved_after;
  std::optional<Duration> ended_after;
  bool has_stopped_for_the_signal = false;  // The next attempt had work left.

  bool was_unhandled = false;  // The first victim died of the signal, with no handler of its own.
  bool has_crossed_mounts = false;
  std::string source;                    // The lines that made the call at which the fault came.
  bool was_in_a_library = false;         // That call was made by an installed Python package.
  std::vector<std::string> left_behind;  // Shared memory of killed tasks.
  FilesIgnored looks;
  std::optional<ResumeTrace> trace;  // If the spec has a `rejoin`, and the job ran to its end.
  std::optional<size_t> rejoined;    // Or else which of those it has rejoined. Then nothing was judged.
  bool has_equal_memory = false;     // As that one, as far as was seen in every rank.
  std::optional<std::set<VariableId>> varying_variables;  // If it was run twice.
  HookTrust hook = HookTrust::unknown;                    // If it breaks the job, the rest is void.
  bool was_warm = false;
  uint64_t output_digest = 0;  // A digest of the kinds of line that the job printed.
  Duration elapsed{};
  std::vector<StateCompared> states;  // Only if the spec has asked for a watch of its own.

  Verdict verdict() const { return Judgement{findings}.verdict(); }
  // The one that says most of what went wrong, or null.
  const Finding* error() const;
  const Finding* error_of(FindingKind kind) const;
};

RunPlan plan_trial(const Baseline& baseline, const TrialSpec& spec);

// Returns the history from the job's start on, also where that part was not run again.
History execute_trial(Testbed& testbed, const TrialSpec& spec, RunPlan plan);

// Plans, executes and judges the trial.
TrialResult run_trial(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec);

}  // namespace derail
