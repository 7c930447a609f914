// One crash point of an exploration, and what came of trying it.
#pragma once

#include <deque>

#include "derail/inject/kinds.h"
#include "derail/scenarios/engine/trial.h"
#include "derail/scenarios/explore/crash_listing.h"
#include "derail/scenarios/explore/explorer.h"

namespace derail {

// The one copy of that text, which lasts as long as the process.
std::string_view interned(std::string text);

// A plan may have a million, so what many have in common is shared.
struct Trial {
  enum class State { waiting, running, done, identical, skipped };

  FaultFamily family = FaultFamily::kill;

  // A state that is built from the journal, unless there are `live` faults. Then the job runs from its start,
  // and the cut, if it has operations, says which call they are aimed at.
  const Timeline* timeline = nullptr;
  Cut cut;
  std::optional<std::vector<Fault>> live;

  int priority = 0;        // The lowest goes first.
  std::string_view shape;  // Alike for the same moment of every save. A pass needs a trial of each.

  std::string_view journal_title;     // If it is set, this run becomes a timeline too.
  bool is_for_another_shard = false;  // Then it is run only for the timeline that it gives.
  bool must_be_cold = false;
  bool needs_full_time_outs = false;
  bool must_run_to_end = false;
  bool is_repeated = false;  // Then it is not merged: those that are like it may be waiting for its result.
  bool is_left_out = false;  // As one of many. It is judged only if that takes no trial.
  bool is_first_on_storage = false;  // The run without faults on the storage that the job names.
  bool relaunches = false;           // The job is started again on what it has left, even if it exits with 0.
  bool needs_real_kill = false;      // A built state would lack what a kill leaves elsewhere.
  bool has_untried_losses = false;   // A power loss at its point may lose more, and is not planned.

  State state = State::waiting;
  const Trial* duplicate_of = nullptr;  // The one whose state is the same, or else:
  bool is_amid_failures = false;        // The writes before and after it fail as that one does.
  const Trial* rejoined = nullptr;      // The one that has run to the end in its place.
  bool is_remembered = false;           // The result is that of an earlier exploration.
  int later_losses = 0;  // The other kinds of loss at its point, which are planned only once it starts.
  std::shared_ptr<const TrialResult> result = no_result();
  size_t number = 0;
  std::string_view folder_of_trials;

  static std::shared_ptr<const TrialResult> no_result();
  TrialResult& edit_result();  // It makes a copy.
  Path folder() const {
    return folder_of_trials.empty() ? Path() : Path(folder_of_trials) / std::to_string(number);
  }

  bool is_known() const { return (state == State::done || state == State::identical) && result->has_landed; }
  // A state from the journal in which nothing is lost, as a kill leaves it.
  bool is_plain_crash() const { return !live && cut.lose == Loss::nothing; }
  // Of a rank, a launcher or a loader's worker, which the rest of the job has to notice.
  bool is_a_partial_kill() const {
    return live && family == FaultFamily::kill && !live->empty() && live->back().kind == "kill" &&
           (live->back().target != "all" || live->back().process != ProcessChoice::workload);
  }
  bool changes_nodes() const { return live && !live->empty() && derail::changes_nodes(live->back().kind); }
  bool fails_reads() const {
    return live && !live->empty() && live->back().calls == std::vector{FileOp::read};
  }
  int saves_before() const { return derail::saves_before(*timeline, cut); }
  bool is_at_a_call() const { return timeline != nullptr && (cut.operations > 0 || cut.bytes); }
};

TrialSpec spec_of(const Baseline& baseline, const Trial& trial);
// The same from the job's start.
TrialSpec replay_of(const Baseline& baseline, const Trial& trial);

// "after worker-0's rename of a to b".
std::string describe(const Trial& trial);

// Of a trial that was journalled.
Timeline timeline_of(const Baseline& baseline, const Trial& trial, const Path& journal);

}  // namespace derail
