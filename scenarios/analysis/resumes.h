// Where a job took up its training again, as far as its steps tell.
#pragma once

#include <optional>
#include <vector>

#include "derail/core/history.h"

namespace derail {

// Steps are counts of finished steps here, also for a job that numbers its steps from 0.
struct Resume {
  Attempt who;
  size_t ordinal = 0;   // Among this task's resumes.
  size_t event = 0;     // The index in the history at which it shows.
  int64_t reached = 0;  // How far the task had come before.
  int64_t from = 0;
  int64_t from_at_least = 0;  // Less than `from` if the log skips steps, which leaves a range.
  bool from_scratch = false;
  bool after_last_step = false;  // Training was over when it was interrupted.
};

struct Resumes {
  std::vector<Resume> found;
  bool steps_are_usable = true;  // False if they start again by themselves, as a count per epoch does.
};

// Whether steps start again in each epoch, and the reports say which epoch.
bool counts_per_epoch(const History& history);

// The same history, with such steps numbered through the whole run.
History with_running_steps(History history, bool keep_every_event = false);

Resumes find_resumes(const History& history);

// A completed save that a resume did not use.
struct SaveEvidence {
  enum class Strength { none, likely, certain };
  Strength strength = Strength::none;
  int64_t step = 0;  // It was made at this step or soon after.
};

// Nothing once a fault has damaged a file. `baseline` may be null.
SaveEvidence skipped_save(const History& history, const History* baseline, const Resume& resume);

}  // namespace derail
