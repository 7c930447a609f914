// What a job has done between a warning signal and the end of that attempt.
#pragma once

#include "derail/scenarios/analysis/run_analysis.h"

namespace derail {

// The times count from the signal.
struct SignalAnswer {
  Timed<FaultFired> fault;
  bool was_received = false;  // By a process that trains.
  bool was_caught = false;
  bool has_lost_a_peer = false;           // One died of it, having no handler.
  std::optional<Duration> saved_after;    // A save was complete.
  std::optional<Duration> ended_after;    // By itself.
  bool has_begun_a_save = false;          // After the signal.
  std::optional<Duration> killed_after;   // A process that trains got SIGKILL.
  std::optional<int> killed_by_launcher;  // That rank, before the grace period was over.
  std::optional<Timed<Stalled>> stall;    // The first, before any kill.
};

// A step, or a call on the checkpoints.
bool is_a_sign_of_work(const EventData& data);

// Up to `until`. Start-up counts only if it is asked for.
Duration longest_time_without_work(const History& run, Duration until, bool with_start);

// One for each attempt of the job that a `preempt` has hit.
std::vector<SignalAnswer> find_signal_answers(const RunAnalysis& analysis);

// Whether the stall lies within the grace period of a warning signal that the job has caught.
bool is_an_answer(const Timed<Stalled>& stall, const std::vector<SignalAnswer>& answers);

}  // namespace derail
