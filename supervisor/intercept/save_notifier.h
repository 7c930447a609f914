// Tells the job's own processes of changes to the checkpoints, also of those that native code or another rank
// makes. The other side is the state watcher (core/state_watch.h).
#pragma once

#include "derail/supervisor/intercept/task_hooks.h"
#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class SaveNotifier {
 public:
  SaveNotifier(const std::optional<StateWatch>& watch, const Workspace& workspace)
      : watch_(watch), workspace_(workspace) {}

  // While the caller is still stopped. `saver` is its process, or 0 if the call cannot begin a save of its
  // main thread's.
  void on_call(const FileCall& call, const CallingTask& task, pid_t saver);

 private:
  bool changes_checkpoints(const FileCall& call) const;
  void ask_for_memory_digest(pid_t process, const CallingTask& task);

  const std::optional<StateWatch>& watch_;
  const Workspace& workspace_;
  std::map<pid_t, int64_t> last_saved_at_;  // The epoch and the step, as one number.
};

}  // namespace derail
