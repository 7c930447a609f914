#include "derail/scenarios/checks/step_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "derail/core/folded_steps.h"

namespace derail {

StepKey key_of(const StepReported& step, bool with_epoch) {
  return {with_epoch ? step.epoch.value_or(StepKey::no_epoch) : StepKey::no_epoch, step.step};
}

std::string describe(const StepKey& key) {
  return key.epoch != StepKey::no_epoch ? fmt::format("step {} of epoch {}", key.step, key.epoch)
                                        : fmt::format("step {}", key.step);
}

std::map<std::string, StepTable> StepTable::of_tasks(const History& history, bool with_epoch) {
  std::map<std::string, StepTable> tables;
  size_t last_index = SIZE_MAX;
  uint32_t place = 0;
  for_each_event(history, [&](const Event& event, size_t index) {
    place = std::exchange(last_index, index) == index ? place + 1 : 0;
    const auto* step = std::get_if<StepReported>(&event.data);
    if (step == nullptr) return;
    StepTable& table = tables[step->who.task];
    table.history_ = &history;
    table.rows_.push_back({key_of(*step, with_epoch), static_cast<uint32_t>(index), place});
    table.attempts_.insert(step->who.number);
  });
  for (auto& [task, table] : tables) std::ranges::sort(table.rows_);
  return tables;
}

bool StepTable::contains(const StepKey& key) const {
  return std::ranges::binary_search(rows_, key, {}, &Row::key);
}

std::vector<const StepReported*> StepTable::reports_of(const StepKey& key) {
  constexpr size_t most_folds_kept = 4;
  // Clang 14, which builds for the sanitizers, cannot compile the subrange that equal_range returns.
  const auto first = std::ranges::lower_bound(rows_, key, {}, &Row::key);
  const auto end = std::ranges::upper_bound(rows_, key, {}, &Row::key);
  // Steps that start again and again are in many folds, which are all needed once more in the next round.
  if (unfolded_.size() > most_folds_kept && first != end && first->event == std::prev(end)->event)
    unfolded_.clear();
  std::vector<const StepReported*> reports;
  for (auto at = first; at != end; ++at) {
    const Row& row = *at;
    const Event* event = &history_->events[row.event];
    if (const auto* fold = std::get_if<StepsFolded>(&event->data)) {
      std::vector<Event>& steps = unfolded_[row.event];
      if (steps.empty()) steps = unfold(*fold);
      event = &steps[row.place_in_fold];
    }
    reports.push_back(&std::get<StepReported>(event->data));
  }
  return reports;
}

}  // namespace derail
