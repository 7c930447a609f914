#include "derail/core/history.h"

#include <fmt/core.h>

#include "derail/core/folded_steps.h"
#include "derail/core/signals.h"

namespace derail {

bool is_named_by(const TaskInfo& task, const std::string& target) {
  return target == "all" || target == task.name || target == task.role;
}

std::string name_of_rank(const std::string& task, int rank) { return task + ".rank-" + std::to_string(rank); }

std::string describe(const ExitStatus& status) {
  if (status.signal == 0) return fmt::format("exited with code {}", status.code);
  return fmt::format("died of {} ({})", signal_name(status.signal), signal_description(status.signal));
}

const char* name_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::completed:
      return "completed";
    case Outcome::failed:
      return "failed";
    case Outcome::hung:
      return "hung";
    case Outcome::timed_out:
      return "timed-out";
    case Outcome::interrupted:
      break;
  }
  return "interrupted";
}

Event shifted(Event event, Duration by) {
  event.time += by;
  if (auto* exit = std::get_if<TaskExited>(&event.data)) exit->ending_since += by;
  if (auto* fold = std::get_if<StepsFolded>(&event.data)) {
    std::vector<Event> steps = unfold(*fold);
    for (Event& step : steps) step.time += by;
    *fold = fold_in_memory(steps);
  }
  return event;
}

Outcome History::outcome() const {
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (const auto* end = std::get_if<JobEnded>(&event->data)) return end->outcome;
  }
  return Outcome::interrupted;
}

const std::vector<TaskInfo>& History::tasks() const {
  static const std::vector<TaskInfo> none;
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (const auto* added = std::get_if<TaskAdded>(&event->data)) return added->tasks;
    if (const auto* start = std::get_if<JobStarted>(&event->data)) return start->tasks;
  }
  return none;
}

}  // namespace derail
