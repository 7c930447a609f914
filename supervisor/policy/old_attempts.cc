#include "derail/supervisor/policy/old_attempts.h"

#include <csignal>

namespace derail {

bool OldAttempts::abandon_overlapped() {
  const size_t before = all_.size();
  for (TaskState* run : executor_.runs()) {
    if (!run->overlap || !run->is_running()) continue;
    run->note_stop(recorder_);
    run->is_abandoned = true;
    all_.push_back({run});
    if (!run->overlap->pauses) start_time(all_.back());
  }
  return all_.size() > before;
}

void OldAttempts::start_time(Old& old) {
  old.end = loop_.after(old.run->overlap.value_or(TaskState::Overlap()).lasts,
                        [this, run = old.run] { executor_.signal_all(*run, SIGKILL); });
}

void OldAttempts::wake() {
  for (Old& old : all_) {
    if (old.end) continue;
    executor_.signal_all(*old.run, SIGCONT);
    start_time(old);
  }
}

bool OldAttempts::has_any() {
  std::erase_if(all_, [&](const Old& old) { return old.run->exit && !executor_.has_processes(*old.run); });
  return !all_.empty();
}

}  // namespace derail
