// Why each attempt ended and each process crashed: the first cause, told apart from the failures that follow
// from it, its "fallout".
//
// Blaming a fault for the job's own failure is a false pass, so a fault or a peer's death accounts only for
// what it can plausibly have caused: nothing after the task has gone on training, and no bad memory access.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "derail/core/history.h"

namespace derail {

enum class Cause { own, injected, fallout, stopped };
const char* name_of(Cause cause);

struct JudgedCrash {
  Timed<Crashed> event;
  Cause cause = Cause::own;
};

// All that happened to one attempt. It borrows from the history.
struct AttemptRecord {
  Attempt who;
  const TaskInfo* task = nullptr;
  int pid = 0;
  Duration started{};
  std::optional<Duration> stop_requested;
  std::optional<Timed<Restarted>> replaced;
  std::vector<Timed<FaultFired>> faults;
  std::map<int, Duration> healed;  // By fault.
  std::map<int, Duration> felt;    // By fault of the disk: when the first call failed or waited.
  std::vector<Duration> steps;
  std::vector<JudgedCrash> crashes;
  std::optional<Timed<TaskExited>> exit;
  std::vector<Timed<RankExited>> rank_exits;
  bool was_run_again = false;
  Cause cause = Cause::own;

  bool has_failed() const { return exit && !(*exit)->status.succeeded(); }
  bool was_overlapped() const;
};

class ExitAttribution {
 public:
  ExitAttribution(const History& history, Duration grace);

  // In the order in which they started.
  const std::vector<AttemptRecord>& all() const { return exits_; }
  const AttemptRecord* find(const Attempt& who) const;

  // Whether a stall is the doing of a fault, or of a death that came before it.
  bool is_accounted_for(const Timed<Stalled>& stall) const;

  bool is_held_by_a_fault(const Timed<Stalled>& stall) const;
  bool was_slowed(const Timed<Stalled>& stall) const;
  bool had_a_bad_disk(const Timed<Stalled>& stall) const;  // One that was full, or failed for good.

  // Whether the fault took effect. It may not have, if its victim was already exiting.
  bool has_landed(const Timed<FaultFired>& fault) const;

 private:
  // A stretch of time in which something was wrong with a task, which others may suffer from.
  struct Outage {
    const AttemptRecord* of;
    Duration from;
    Duration until;
    bool is_mutual = false;  // The task itself suffers from it as the others do.
  };

  void gather(const History& history);
  void find_outages();
  void add_network_outage(const Timed<FaultFired>& fault, const AttemptRecord& ending);
  bool is_cut_off(const AttemptRecord& ending, Duration time) const;
  bool went_on(const AttemptRecord& ending, Duration from, Duration until) const;
  bool is_fallout(const AttemptRecord& ending, Duration time, bool of_itself_too) const;
  bool explains(const Timed<FaultFired>& fault, const AttemptRecord& ending) const;
  bool has_missed_the_trainer(const Timed<FaultFired>& fault, const AttemptRecord& victim) const;
  bool is_refusal_to_overlap(const AttemptRecord& ending) const;
  Cause cause_of_crash(const AttemptRecord& ending, size_t index) const;
  Cause cause_of_exit(const AttemptRecord& ending) const;

  Duration grace_;
  bool was_cut_short_ = false;  // By a hang, a time-out or Ctrl-C.
  std::vector<AttemptRecord> exits_;
  std::map<Attempt, size_t> index_;
  std::vector<Duration> all_steps_;
  std::vector<Outage> outages_;
};

}  // namespace derail
