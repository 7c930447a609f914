#include "derail/supervisor/task/task_state.h"

#include <algorithm>

namespace derail {

void TaskState::note_stop(Recorder& recorder) {
  timers_.clear();
  if (is_running() && !std::exchange(was_stopped_, true)) recorder.record(StopRequested{who});
}

void TaskState::note_end(const TaskExited& exited) {
  timers_.clear();
  exit = exited.status;
  if (!exited.last_lines.empty()) last_line = exited.last_lines.back();
}

void TaskState::set_timer(EventLoop& loop, Duration delay, std::function<void()> action) {
  if (!is_running() || was_stopped_) return;
  const auto timer = timers_.emplace(timers_.end());
  *timer = loop.after(delay, [this, timer, action = std::move(action)] {
    timers_.erase(timer);
    action();
  });
}

TaskState* find_run(const CurrentRuns& runs, const std::string& task) {
  const auto found = std::ranges::find_if(runs, [&](const TaskState* run) { return run->info.name == task; });
  return found != runs.end() ? *found : nullptr;
}

std::optional<int64_t> last_step_of(const TaskState& run, const CurrentRuns& runs) {
  if (run.last_step || run.is_linked) return run.last_step;
  const auto reporter =
      std::ranges::find_if(runs, [](const TaskState* one) { return one->last_step.has_value(); });
  return reporter != runs.end() ? (*reporter)->last_step : std::nullopt;
}

}  // namespace derail
