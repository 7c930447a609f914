// What derail asks of whatever watches a job's state from inside: the watcher in its Python processes, and
// the worker library. The request is a file in a folder of the run's own, and the results are left beside it.
#pragma once

#include <string>
#include <vector>

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

inline constexpr const char* state_variable = "DERAIL_STATE";  // Names that folder.

struct StateWatch {
  // The parts to which one process gives the values that an earlier run had at `step`.
  struct PutBack {
    int attempt = 0;
    int rank = 0;
    int64_t step = 0;
    std::vector<std::string> ids;
  };

  std::string folder;  // By default a new one, which is removed after the run.
  std::string shared;  // The watcher's own folder, with what all runs of the job have in common.
  std::vector<std::string> references;   // The folders of the runs that this one goes on from.
  std::vector<std::string> checkpoints;  // Absolute globs.
  std::vector<std::string> job_folders;  // The copy that it runs in, and its source, which leads there too.

  bool reports_steps = false;
  bool records = false;       // Digests of the state between steps. A resume compares itself with them.
  bool keeps_values = false;  // So that they can be put back.
  bool explains = false;      // A resume looks for the reason of each difference.
  bool compares_clean_runs = false;  // This run is no resume, and is compared with its reference throughout.
  std::vector<int64_t> at_steps;     // These are recorded as if a save came before them.
  std::vector<PutBack> put_back;

  // The result has a part for each of these that a variable holds at the last saves. Its id is the index.
  std::vector<double> sought_numbers;
  double tolerance = 0;

  // For faults. These need no watching of the state.
  std::vector<std::string> exceptions;                   // What each of the job's faults raises, if anything.
  std::vector<std::pair<std::string, int>> fault_lines;  // "FILE:LINE", and for which time it is told of.
  bool lists_lines = false;                              // The result is a LinesRun.

  // If it is set, each Python process leaves digests of its variables there. That needs no watching either.
  std::string memory_folder;

  bool watches_state() const { return reports_steps || records; }
};

// Makes the folder, and writes the request into it.
void write_state_watch(const StateWatch& watch);
StateWatch read_state_watch(const Path& folder);

// The file that grows by a byte whenever the checkpoints change.
Path save_counter_in(const Path& folder);

// The file in which that process is asked for those digests, if it has made it.
Path memory_request_in(const Path& memory_folder, int process);

// What such a request holds: the epoch and the step of the save, as one number that grows with them.
inline int64_t place_in_training(std::optional<int64_t> epoch, int64_t step) {
  return static_cast<int64_t>((static_cast<uint64_t>(epoch.value_or(0)) << 32) + static_cast<uint64_t>(step) +
                              1);
}

void write_state_result(const Path& folder, const StateCompared& result);
std::vector<EventData> read_state_results(const Path& folder);

}  // namespace derail
