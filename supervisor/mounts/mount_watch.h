// Makes the checkpoints' folder behave as the job's `storage`: shows each call on it to a MountView, and then
// answers it in the kernel's place or leads it to another path.
#pragma once

#include <deque>
#include <memory>

#include "derail/supervisor/intercept/task_hooks.h"
#include "derail/supervisor/loop/recorder.h"
#include "derail/supervisor/mounts/mount_view.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class MountWatch {
 public:
  MountWatch(const Job& job, const Workspace& workspace, Tracer& tracer, Recorder& recorder, TaskHooks hooks);

  const Filter& filter() const { return filter_; }

  // True if the call has its result. Otherwise it may have been replaced, and then has an `original`.
  bool answers(DecodedCall& call);
  bool awaits_result(pid_t thread) const { return awaited_.contains(thread); }
  void on_result(pid_t thread);

  // Nothing stays cached across a restart.
  void between_attempts();

 private:
  struct Awaited {
    int node = 0;
    std::vector<Path> changed;
    std::optional<SystemCall> original;
    bool is_one_step = false;
    int error = 0;
  };
  struct Listing {
    Path folder;
    std::deque<FolderEntry> left;
  };

  Path common_name_of(const Path& path) const;
  Path resolve(const TraceePath& given, bool follow, int node, bool& is_diverted);
  bool goes_on_listing(const MountAccess& access);
  void note_difference(const MountAccess& access, const std::string& property);

  const Job& job_;
  const Workspace& workspace_;
  Tracer& tracer_;
  Recorder& recorder_;
  TaskHooks hooks_;
  Filter filter_;
  std::unique_ptr<MountView> view_;
  bool has_seen_a_move_in_ = false;
  std::map<pid_t, Awaited> awaited_;                   // By thread.
  std::map<std::pair<pid_t, int>, Listing> listings_;  // By process and file descriptor.
  std::set<std::string> differences_;                  // The calls that were recorded in this attempt.
};

}  // namespace derail
