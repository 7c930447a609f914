// The ends, steps, saves and resumes of one history, worked out once for all who judge it.
#pragma once

#include <memory>

#include "derail/scenarios/analysis/exit_attribution.h"
#include "derail/scenarios/analysis/restores.h"
#include "derail/scenarios/analysis/resumes.h"

namespace derail {

// The runs of one scenario.
struct Runs {
  std::optional<History> baseline;
  std::optional<History> trial;                // Missing if the baseline failed.
  std::optional<History> second_baseline;      // Another run without faults.
  std::shared_ptr<const SaveLayout> layout;    // If it was learned beforehand.
  std::vector<std::string> possible_products;  // Records that only their small size tells from products.
};

// It borrows from the history, which need not be the trial of `runs`.
struct RunAnalysis {
  RunAnalysis(const History& run, const Runs& runs, Duration grace);

  // The history with its steps numbered through the whole run. `resumes` points into it.
  const History& with_running_steps() const { return renumbered ? *renumbered : history; }

  // Whether a path that is compared with the baseline's names files of the saves.
  bool is_in_saves(const std::string& output) const;

  // Whether the last save is known to be of the same step as the baseline's last, or has to be.
  bool has_same_last_save() const;

  // The index of the first restart from `time` on, or else of the job's end.
  size_t end_of_attempt_at(Duration time) const;

  const History& history;
  ExitAttribution exits;
  std::optional<History> renumbered;
  Resumes resumes;
  StepIndex steps;
  std::shared_ptr<const SaveLayout> layout;
  FileTrace files;
  ObservedSaves saves;

  // Empty unless the job's file calls were recorded, and all its tasks were always restarted together.
  std::vector<Restore> restores;
};

}  // namespace derail
