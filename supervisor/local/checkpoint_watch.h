// Notices saves in a job that does not announce them, by looking at its checkpoints whenever it reports a
// step.
#pragma once

#include <map>

#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"
#include "derail/supervisor/task/task_run.h"

namespace derail {

class CheckpointWatch {
 public:
  CheckpointWatch(const Job& job, const Workspace& workspace, Recorder& recorder, Tracer& tracer);

  // Call this if file calls are intercepted: output is then read before any file changes.
  void note_files_watched() { is_in_step_ = true; }

  // After the step has been recorded.
  void on_step(const TaskRun& run, int64_t step);

  // For what was written after the last look.
  void on_ended(const TaskRun& run);

  // Whether the job has gone on training after writing a checkpoint. For a job that reports no steps,
  // whether there is any checkpoint file.
  bool has_seen_a_save() const;

 private:
  using Listing = std::map<std::string, std::tuple<uint64_t, int64_t, int64_t>>;  // Inode, size and time.

  Listing list() const;
  void leave_out_open_files(Listing& listing) const;
  void record_changes(const Attempt& who, const Listing& listing);

  const Workspace& workspace_;
  Recorder& recorder_;
  Tracer& tracer_;
  std::vector<std::string> places_;
  std::optional<int> rank_;  // The first task that reported a step is the one that is followed.
  std::optional<Attempt> followed_;
  int64_t listed_at_step_ = 0;
  Listing listing_;
  Clock::time_point next_listing_;
  bool is_in_step_ = false;
  bool has_seen_a_write_ = false;
  bool has_seen_a_save_ = false;
};

}  // namespace derail
