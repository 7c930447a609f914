#include "derail/scenarios/analysis/steps.h"

#include <algorithm>

#include "derail/core/folded_steps.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/resumes.h"

namespace derail {
namespace {

// The first task to report, unless a lower rank of its role begins with the same step: that order is a race.
std::string task_to_follow(const History& history) {
  const std::vector<Timed<StepReported>> steps = outer_steps(history);
  if (steps.empty()) return "";
  const StepReported& first = *steps[0];
  const auto order = [](const std::string& task) { return std::pair(task.size(), std::string_view(task)); };
  std::string lowest = first.who.task;
  for (const auto& step : steps) {
    const std::string& task = step->who.task;
    if (step->step == first.step && step->who.number == first.who.number && order(task) < order(lowest) &&
        without_numbers(task) == without_numbers(lowest))
      lowest = task;
  }
  return lowest;
}

}  // namespace

StepIndex::StepIndex(const History& history) {
  const History renumbered = counts_per_epoch(history) ? with_running_steps(history, true) : History();
  const std::string task = task_to_follow(history);
  std::optional<StepReported> first;
  std::optional<int64_t> last;
  for_each_event(renumbered.events.empty() ? history : renumbered, [&](const Event& event, size_t index) {
    if (std::holds_alternative<Restarted>(event.data)) {
      restarts_.push_back(index);
      last.reset();
    }
    const auto* report = std::get_if<StepReported>(&event.data);
    if (report == nullptr) return;
    if (!first) first = *report;
    const int64_t step = report->step + (first->step == 0 ? 1 : 0);
    // Ranks that share a pipe may be a step apart.
    if (report->who.task != task || (last && (step == *last || step + 1 == *last))) return;
    marks_.push_back({index, last.emplace(step)});
  });
}

int StepIndex::count_before(size_t event) const {
  const auto is_before = [&](const Mark& mark) { return mark.event < event; };
  return static_cast<int>(std::partition_point(marks_.begin(), marks_.end(), is_before) - marks_.begin());
}

std::optional<int64_t> StepIndex::at(size_t event) const {
  const int count = count_before(event);
  if (count == 0) return std::nullopt;
  const Mark& mark = marks_[count - 1];
  const auto restart = std::upper_bound(restarts_.begin(), restarts_.end(), mark.event);
  return restart != restarts_.end() && *restart < event ? std::nullopt : std::optional(mark.step);
}

std::vector<int64_t> StepIndex::between(size_t begin, size_t end) const {
  std::vector<int64_t> steps;
  for (int index = count_before(begin), last = count_before(end); index < last; ++index)
    steps.push_back(marks_[index].step);
  return steps;
}

int64_t stride_of(const std::vector<int64_t>& steps) {
  const int64_t stride = steps.size() > 1 ? steps[1] - steps[0] : 0;
  // The last step is often reported whatever its number.
  for (size_t index = 2; index < steps.size(); ++index) {
    const int64_t gap = steps[index] - steps[index - 1];
    if (gap != stride && (index + 1 < steps.size() || gap > stride)) return 0;
  }
  return std::max<int64_t>(stride, 0);
}

}  // namespace derail
