// What the explorer tried, as plain data for the reports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "derail/core/clock.h"

namespace derail {

enum class FaultFamily { kill, power_loss, disk_full, preempt, io_error, raise, overlap };
const std::vector<std::pair<std::string, FaultFamily>>& fault_families();
const std::string& name_of(FaultFamily family);

enum class Safety { untried, safe, unsafe };  // Each outranks those before it.

struct Exploration {
  // The points of one kind of fault: `tried`, `identical`, `late` and `untried` add up to all of them.
  struct Tally {
    int64_t tried = 0;
    int64_t identical = 0;  // To a state that was tried, in all that the job looks at.
    int64_t late = 0;       // The job had ended before the fault came.
    int64_t untried = 0;
    int64_t unsafe = 0;
    int64_t rejoined = 0;            // Of the tried ones: ended early, once they went on as another had.
    int64_t rejoined_in_memory = 0;  // Of those: the variables of every rank were seen, and equal too.
    int64_t inferred = 0;            // Of the identical ones: between two writes that fail alike.
    int64_t remembered = 0;  // Of the tried ones: judged by an earlier exploration that did not finish.
    int64_t uncompared =
        0;  // Of the safe ones: the job has no seed and started over, so its end had to differ.

    int64_t points() const { return tried + identical + late + untried; }
  };

  struct Call {
    std::string op;
    std::string path;
    std::string by;
    std::map<std::string, Safety> safety;  // By fault.
  };
  struct Save {
    std::optional<int64_t> after_step;
    std::vector<Call> calls;
  };
  struct Run {
    std::string title;
    std::vector<Save> saves;
  };

  struct WarmStartSummary {
    int64_t trials = 0;         // Whose result is that of a warm start.
    int64_t repeated_cold = 0;  // Passes, which are then no longer among those.
    int64_t modules = 0;
    std::vector<std::string> left_out;  // "lightning reads $RANK"
    std::string why_cold;               // If a warm start was called for, and given up.
  };

  // Of the trials that have passed.
  struct SignalAnswers {
    int64_t caught = 0;
    int64_t saved_and_stopped = 0;
  };

  std::map<std::string, Tally> tallies;  // By fault.
  std::vector<Run> runs;
  int64_t trials = 0;
  int slots = 1;
  WarmStartSummary warm_start;
  uint64_t plan = 0;                             // A digest of all points, also those of other shards.
  std::vector<Duration> trial_times;             // Of those that start from a state.
  std::map<std::string, SignalAnswers> signals;  // By name.
};

// The names of the faults that were not asked for.
std::vector<std::string> faults_left_out(const Exploration& exploration);

}  // namespace derail
