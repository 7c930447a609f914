#include "derail/supervisor/intercept/save_notifier.h"

#include <fcntl.h>

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/storage_paths.h"

namespace derail {

bool SaveNotifier::changes_checkpoints(const FileCall& call) const {
  if (!watch_ || call.op == FileOp::read || (call.op == FileOp::write && !call.is_open)) return false;
  const Path path = normalized(workspace_.folder() /
                               local_spelling(call.destination.empty() ? call.path : call.destination));
  return std::ranges::any_of(watch_->checkpoints,
                             [&](const std::string& place) { return is_within_match(path, place); });
}

void SaveNotifier::on_call(const FileCall& call, const CallingTask& task, pid_t saver) {
  if (!watch_ || !changes_checkpoints(call)) return;
  write_all(open_file(save_counter_in(watch_->folder), O_WRONLY | O_APPEND).get(), ".", "a counter");
  if (!watch_->memory_folder.empty() && saver != 0) ask_for_memory_digest(saver, task);
}

// At the first call of each save but the first, by when the job has met what a crash has left.
void SaveNotifier::ask_for_memory_digest(pid_t process, const CallingTask& task) {
  if (!watch_ || !task.last_step) return;
  const int64_t position = place_in_training(task.last_epoch, *task.last_step);
  const auto [last, is_first] = last_saved_at_.try_emplace(process, position);
  if (is_first || position <= last->second) return;
  last->second = position;
  const ScopedFd request(
      open(memory_request_in(watch_->memory_folder, process).c_str(), O_WRONLY | O_CLOEXEC));
  if (request)
    write_all(request.get(), {reinterpret_cast<const char*>(&position), sizeof(position)}, "a request");
}

}  // namespace derail
