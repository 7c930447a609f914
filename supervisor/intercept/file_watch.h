// Sees each call that a job makes on its files. It fires the faults that wait for one, makes it wait or fail
// as the disk's troubles say, and has it journalled.
//
// Invariant: at most one call that changes a watched file is in the kernel at a time, and the tasks' output
// has been read before it goes in. So the journal is in the real order, among itself and with the steps.
#pragma once

#include <deque>

#include "derail/supervisor/intercept/call_log.h"
#include "derail/supervisor/intercept/call_sequencer.h"
#include "derail/supervisor/intercept/failed_writes.h"
#include "derail/supervisor/intercept/mapped_files.h"
#include "derail/supervisor/intercept/outside_watch.h"
#include "derail/supervisor/intercept/task_hooks.h"
#include "derail/supervisor/intercept/traps.h"
#include "derail/supervisor/job/run_options.h"

namespace derail {

class FileWatch {
 public:
  static bool is_needed(const Job& job, const RunOptions& options);

  FileWatch(const Job& job, const Workspace& workspace, const RunOptions& options, EventLoop& loop,
            Tracer& tracer, Recorder& recorder, FaultSchedule& schedule, TaskHooks hooks);

  const Filter& filter() const { return traps_.filter(); }

  Tracer::Next on_call(pid_t thread, const Registers& registers);
  void on_result(pid_t thread);
  void on_thread_ending(pid_t thread);
  void on_thread_gone(pid_t thread);
  void on_exit(pid_t process) {
    traps_.forget_process(process);
    doomed_.erase(process);
  }
  void on_step() {
    sequencer_.note_step();
    calls_.note_step();
  }
  size_t most_changes_in_an_attempt() const { return calls_.most_changes_in_an_attempt(); }

  // When the ended tasks' processes are gone: carries a power loss out, and says what failed writes left.
  void between_attempts();
  void wrap_up();

 private:
  // A thread's way through one call, which may take several stops.
  struct PendingSyscall {
    SystemCall call;
    std::optional<PlannedCall> planned;
    bool has_had_its_turn = false;
    bool is_counted = false;
    bool is_trigger = false;
    bool was_delayed = false;
    int waits_for_output = 0;
    std::vector<Firing> due_afterwards;
    std::vector<size_t> counted_by;
    std::optional<std::pair<uint64_t, uint64_t>> patched_word;  // Its address and its old value.
    bool is_in_kernel = false;
    EventLoop::Handle timer;
  };

  Tracer::Next advance(pid_t thread);
  void go_on(pid_t thread);
  Tracer::Next wait(pid_t thread, Duration delay);
  std::optional<PlannedCall> plan(pid_t thread, const RawCall& raw, const CallingTask& run);
  bool is_passing_write(pid_t thread, const RawCall& raw) const;
  bool must_wait_for_turn(pid_t thread, const CallingTask& run, const FileOperation& operation);
  bool count(pid_t thread, PendingSyscall& pending);
  bool fire(pid_t thread, const FileCall& call, const std::vector<Firing>& due);
  DiskFault* trouble_for(const CallingTask& run, const PendingSyscall& pending, bool is_delay);
  void refuse(pid_t thread, const PendingSyscall& pending, int error);
  void finish(pid_t thread, PendingSyscall& pending, const RawCall& raw, int64_t result);
  void record(pid_t thread, FileOperation operation, bool is_torn);
  void note_mapped_stores(pid_t thread);
  void follow_descriptor(pid_t thread, const RawCall& raw, int fd);
  void unlock(pid_t thread);
  void report_blind_spots();

  const Job& job_;
  const Workspace& workspace_;
  const RunOptions& options_;
  EventLoop& loop_;
  Tracer& tracer_;
  Recorder& recorder_;
  FaultSchedule& schedule_;
  TaskHooks hooks_;
  Traps traps_;
  JournalRecorder journal_recorder_;
  MappedFiles mapped_;
  CallSequencer sequencer_;
  OutsideWatch outside_;
  FailedWrites failed_writes_;
  CallLog calls_;
  std::map<pid_t, PendingSyscall> pending_;
  pid_t in_kernel_ = 0;
  std::deque<pid_t> queue_;
  EventLoop::Handle queue_timer_;
  std::pair<pid_t, NodeId> last_write_;
  std::map<pid_t, Clock::time_point> doomed_;  // Processes that a fatal fault has not reached yet.
  std::set<NodeId> own_files_;                 // Begun in this attempt, so that reading them is no restore.
  std::set<Attempt> readers_;
  bool has_crossed_mounts_ = false;
  bool uses_async_calls_ = false;
  bool has_lost_a_descriptor_ = false;
  bool has_reported_blind_spot_ = false;
};

}  // namespace derail
