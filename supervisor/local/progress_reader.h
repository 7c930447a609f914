// Turns what tasks print, and what they tell the worker library, into events and triggers.
#pragma once

#include "derail/inject/pattern.h"
#include "derail/supervisor/local/checkpoint_watch.h"
#include "derail/supervisor/local/progress_line.h"
#include "derail/supervisor/task/fault_dispatcher.h"

namespace derail {

class ProgressReader {
 public:
  // `on_progress` is told whether the progress was a step, or only some other sign of life.
  ProgressReader(const Job& job, const Workspace& workspace, const RecordingOptions& options,
                 Recorder& recorder, Tracer& tracer, FaultDispatcher& faults,
                 std::function<void(bool is_step)> on_progress);

  void on_bytes() const;
  void on_line(TaskRun& run, std::string_view line);
  protocol::Answer on_message(TaskRun& run, std::optional<int> own_rank, const protocol::Message& message,
                              std::string_view text);

  // The same for one rank under a launcher. Its task has these too, or soon will.
  void on_rank_line(TaskRun& run, int rank, std::string_view line, bool is_redrawn);
  void on_rank_step(TaskRun& run, int rank, int64_t step, ReportedValues values = {});
  void on_watched_step(TaskRun& run, int64_t step);  // The task waits meanwhile.

  void note_files_watched() { checkpoints_.note_files_watched(); }
  void on_ended(const TaskRun& run) { checkpoints_.on_ended(run); }

  bool has_announced_a_save() const { return has_announced_a_save_; }
  bool has_seen_a_save() const { return has_announced_a_save_ || checkpoints_.has_seen_a_save(); }

 private:
  void on_match(TaskRun& run, ProgressMatch match);
  void on_step(TaskRun& run, int64_t step, ReportedValues values);
  void on_epoch(TaskRun& run, int64_t epoch);
  void on_call(TaskRun& run, std::optional<int> own_rank, const protocol::Message& message,
               std::string_view text);

  std::map<std::pair<Attempt, int>, std::optional<int64_t>> rank_epochs_;
  Recorder& recorder_;
  FaultDispatcher& faults_;
  std::function<void(bool)> on_progress_;
  std::optional<Pattern> progress_;
  std::vector<Pattern> watched_;
  CheckpointWatch checkpoints_;
  bool has_announced_a_save_ = false;
  size_t bytes_of_lines_left_;  // For LinePrinted.
};

}  // namespace derail
