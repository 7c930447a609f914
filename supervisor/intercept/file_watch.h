// Takes each call that a job makes on its files through the stages of `advance`: it is put in order, sets off
// the faults that wait for it, meets the task's disk faults, and is journalled once it has returned.
//
// Invariant: at most one call that changes a watched file is in the kernel at a time, and the tasks' output
// has been read before it goes in. So the journal is in the real order, among itself and with the steps.
#pragma once

#include <deque>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/supervisor/intercept/bucket_endpoint.h"
#include "derail/supervisor/intercept/call_log.h"
#include "derail/supervisor/intercept/call_sequencer.h"
#include "derail/supervisor/intercept/failed_writes.h"
#include "derail/supervisor/intercept/file_triggers.h"
#include "derail/supervisor/intercept/mapped_files.h"
#include "derail/supervisor/intercept/outside_watch.h"
#include "derail/supervisor/intercept/save_notifier.h"
#include "derail/supervisor/intercept/torn_write.h"
#include "derail/supervisor/intercept/write_traps.h"
#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/stack/python_frames.h"

namespace derail {

class FileWatch {
 public:
  static bool is_needed(const Job& job, const RunOptions& options);

  FileWatch(const Job& job, const Workspace& workspace, const RunOptions& options, EventLoop& loop,
            Tracer& tracer, Recorder& recorder, FaultSchedule& schedule, TaskHooks hooks);

  const Filter& filter() const { return filter_; }
  const BucketEndpoint* endpoint() const { return endpoint_.get(); }

  Tracer::Next on_call(DecodedCall call);
  void on_result(pid_t thread, std::optional<int64_t> result);  // None if the thread has been killed.
  void on_thread_ending(pid_t thread);
  void on_thread_gone(pid_t thread);
  void on_exit(pid_t process) {
    traps_.forget_process(process);
    triggers_.on_exit(process);
  }
  void on_step() {
    sequencer_.note_step();
    calls_.note_step();
  }
  size_t most_changes_in_an_attempt() const { return calls_.most_changes_in_an_attempt(); }

  // Notes which files on a mount are still open, since the kill that follows closes them all.
  void before_power_loss();
  // When the ended tasks' processes are gone: carries a power loss out, and says what failed writes left.
  void between_attempts();
  void wrap_up();

 private:
  struct PendingRequest {
    int connection = 0;
    pid_t process = 0;
    bool is_journalled = false;
    bool follows_others = false;  // In a batch, as is the next.
    bool has_more = false;
    std::string source;
  };

  // A thread's way through one call, which may take several stops.
  struct PendingSyscall {
    DecodedCall call;
    std::optional<PlannedCall> planned;
    int waits_for_output = 0;
    bool was_held = false;
    std::optional<FileTriggers::Due> due;  // Once it has been counted.
    bool was_delayed = false;
    std::optional<TornWrite> torn;
    bool is_in_kernel = false;
    EventLoop::Handle timer;
    std::optional<PendingRequest> request;  // If it is one to a bucket. Then the call has only its thread.

    pid_t key() const { return request ? -request->connection : call.thread; }
  };

  // What has been written to a file since it was opened, and what of that since its last sync.
  struct Unflushed {
    pid_t writer = 0;
    uint64_t from = UINT64_MAX;
    uint64_t bytes = 0;
  };

  struct OpenFile {
    Path descriptor;  // The one that has changed it.
    FileCall last_change;
  };

  Tracer::Next advance(PendingSyscall& pending);
  void resume(pid_t key);
  void resume_after(Duration delay, PendingSyscall& pending);

  // The stages, in their order.
  bool needs_change_lock(const DecodedCall& call) const;
  bool may_publish_stores(const DecodedCall& call) const;
  void record_mapped_stores(pid_t thread);
  std::optional<PlannedCall> plan(const DecodedCall& call);
  Tracer::Next let_through_unplanned(const DecodedCall& call);
  bool waits_for_its_turn(PendingSyscall& pending);
  bool fires_before(PendingSyscall& pending);
  bool is_slowed(PendingSyscall& pending);
  void let_through(PendingSyscall& pending);
  void finish(PendingSyscall& pending, int64_t result);
  void record(pid_t thread, FileOperation operation, bool is_torn, const std::string& source = "");
  void follow_descriptor(pid_t thread, CallKind kind, int fd);

  void record_stale_call(int attempt, FileOperation operation);

  // In write_errors.cc.
  const DiskFault* meet_disk_fault(const PendingSyscall& pending, DiskFault::Action action);
  void refuse(const PendingSyscall& pending, const DiskFault& failure);
  void note_unflushed(pid_t thread, const FileOperation& operation);
  void drop_unflushed(const DecodedCall& call, const FileOperation& operation);
  Tracer::Next on_close(const DecodedCall& call);
  void force_error(pid_t thread);

  // In power_loss.cc.
  void look_for_closed_files();
  bool closes_a_file_on_mount(NodeId node, const DecodedCall& call);
  void note_closed_files(const DecodedCall& call, int fd, FileOperation& operation);
  void carry_out_power_loss(const Fault& fault);

  // In bucket_requests.cc.
  void on_request(int connection, const BucketEndpoint::Sender& sender, const s3::Intent& intent);
  void advance_request(PendingSyscall& pending);
  void answer_request(const PendingSyscall& pending, const s3::Decision& decision);
  void note_others_in_flight(PendingSyscall& released);
  void report_problem(const s3::Intent& intent, const std::string& source);
  void report_missing_requests();

  CallingTask task_of(pid_t thread) const { return hooks_.task_of(tracer_.tree_of(thread)); }
  void name_caller(pid_t thread, FileCall& call) const;
  void release_change_lock(pid_t thread);
  void report_blind_spots();

  const Job& job_;
  const Workspace& workspace_;
  const RunOptions& options_;
  EventLoop& loop_;
  Tracer& tracer_;
  Recorder& recorder_;
  TaskHooks hooks_;
  const MountRules mount_rules_ = storage_model(job_.storage.kind).rules();
  Filter filter_;
  WriteTraps traps_;
  FileTriggers triggers_;
  JournalRecorder journal_recorder_;
  MappedFiles mapped_;
  CallSequencer sequencer_;
  OutsideWatch outside_;
  FailedWrites failed_writes_;
  CallLog calls_;
  SaveNotifier notifier_{options_.state, workspace_};
  std::map<pid_t, PendingSyscall> pending_;  // By their keys.
  std::map<NodeId, Unflushed> unflushed_;
  std::map<pid_t, int> forced_errors_;  // By thread: what its call is to return, although it takes place.
  std::map<NodeId, OpenFile> open_on_mount_;
  std::vector<NodeId> closed_on_mount_;  // Since the last operation.
  bool has_lost_power_ = false;
  std::unique_ptr<BucketEndpoint> endpoint_;
  PythonFrames python_frames_;
  std::set<std::string> problems_;
  std::map<int, std::vector<Firing>> due_after_batch_;  // By connection.
  bool has_had_a_request_ = false;
  size_t other_requests_ = 0;

  // The change lock keeps the invariant.
  pid_t lock_holder_ = 0;
  std::deque<pid_t> lock_queue_;
  EventLoop::Handle lock_timer_;

  std::pair<pid_t, NodeId> last_write_;  // If the last call on the checkpoints was one.
  std::set<NodeId> own_files_;           // Begun in this attempt, so that reading them is no restore.
  std::set<Attempt> readers_;            // Those that have read a checkpoint.
  bool has_crossed_mounts_ = false;
  bool uses_async_calls_ = false;
  bool has_lost_a_descriptor_ = false;
  bool has_reported_blind_spot_ = false;
};

}  // namespace derail
