// Which save the job went on from after each restart, and which it should have.
//
// The files that it read say which save it may have used. Whether it did shows in what it does next: the
// steps that it reports, and how many of an uninterrupted run's saves it has left to make.
#pragma once

#include "derail/scenarios/analysis/saves.h"

namespace derail {

struct Restore {
  struct Save {
    int number = 0;  // Among those of an uninterrupted run, from 1.
    std::optional<int64_t> step;
    std::string file;
  };

  enum class Result {
    none,      // The attempt ended before it showed anything.
    kept,      // It went on from the save that was due, or from a later one.
    lost,      // From an earlier one, or from the beginning.
    unproven,  // It read the save, and nothing shows that it used it.
  };

  size_t event = 0;                // Of the restart.
  std::optional<Save> due;         // The newest that was complete. Nothing once training is over.
  std::optional<Save> read;        // The newest that it read.
  std::vector<std::string> files;  // Those that it read of earlier attempts' saves.
  Result result = Result::none;
  bool has_started_over = false;
  bool goes_on_counting = false;  // It reads no known save, but its steps show that it has resumed.
  bool is_after_training = false;
  std::optional<int> saves_made;  // If the attempt finished the job.
};

// One for each restart.
std::vector<Restore> find_restores(const History& history, const StepIndex& steps, const SaveLayout& layout,
                                   const ObservedSaves& saves);

// "the save after step 8", or "save 2" for a job without steps.
std::string describe(const Restore::Save& save);

}  // namespace derail
