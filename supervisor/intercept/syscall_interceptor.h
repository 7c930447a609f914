// The one way from an executor to all watches on a job's system calls: shared memory, the user's files, the
// job's own files, the mount that they stand for, which files it looks at, and entropy. It decides which of
// them a run needs, and decodes each trapped call once for all of them.
//
// All of it runs on the event loop's thread. The tracer must be shut down before this is destroyed, because
// that removes the shared memory which the job has left.
#pragma once

#include <memory>

#include "derail/supervisor/intercept/shared_memory_watch.h"
#include "derail/supervisor/intercept/task_hooks.h"
#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/loop/recorder.h"

namespace derail {

class FileWatch;
class FileAccessWatch;
class MountWatch;
class RecordedEntropy;
class UserFileGuard;

class SyscallInterceptor {
 public:
  // Before the supervisor is confined to the workspace. Nothing is trapped until `start`.
  SyscallInterceptor(const Job& job, const Workspace& workspace, const RunOptions& options, Tracer& tracer,
                     Recorder& recorder);
  ~SyscallInterceptor();

  // After the confinement and before the first task, if tasks are to be traced here.
  void start(EventLoop& loop, FaultSchedule& schedule, TaskHooks hooks);

  // Each traced task has to install these before its program.
  const std::vector<const Filter*>& filters() const { return filters_; }
  bool watches_files() const { return files_ != nullptr; }
  void add_bucket_variables(const Role& role, Environment& environment) const;

  // The events of Tracer::Listener.
  Tracer::Next on_trapped_call(pid_t thread);
  void on_call_result(pid_t thread);
  void on_thread_ending(pid_t thread);
  void on_thread_gone(pid_t thread);
  void on_exit(pid_t process, ExitStatus status);

  void on_step();  // Of any task.
  void before_power_loss();

  // How often one attempt has changed the checkpoints, at most. 0 unless files are watched.
  size_t most_changes_in_an_attempt() const;

  // Once the ended tasks' processes are gone: carries a power loss out, and records what failed writes left.
  void between_attempts();

  // At the job's end: records what the watches have found, and writes the journal.
  void wrap_up();

  // Removes the shared memory that the job has left, and returns the segments that count as leaks.
  std::vector<SharedMemoryWatch::Leftover> remove_leaked_memory();

 private:
  bool simulates_storage() const { return workspace_.has_buckets() || !job_.storage.is_local(); }

  const Job& job_;
  const Workspace& workspace_;
  const RunOptions& options_;
  Tracer& tracer_;
  Recorder& recorder_;
  SharedMemoryWatch shared_memory_;
  std::unique_ptr<UserFileGuard> guard_;
  std::unique_ptr<FileWatch> files_;
  std::unique_ptr<MountWatch> mounts_;
  std::unique_ptr<FileAccessWatch> access_watch_;
  std::unique_ptr<RecordedEntropy> entropy_;
  std::vector<const Filter*> filters_;
};

}  // namespace derail
