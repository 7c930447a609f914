#include "derail/scenarios/learn/step_counter.h"

#include <algorithm>

namespace derail {
namespace {

History with_steps(History history, const std::string& pattern) {
  read_steps(history, nullptr, pattern);
  return history;
}

std::optional<int64_t> last_step_of(const History& history) {
  return StepIndex(history).at(history.events.size());
}

bool goes_on(const History& first, const History& resumed) {
  const auto restart = std::ranges::find_if(
      resumed.events, [](const Event& event) { return std::holds_alternative<Restarted>(event.data); });
  const std::vector<int64_t> all = StepIndex(first).between(0, SIZE_MAX);
  const std::vector<int64_t> rest = StepIndex(resumed).between(restart - resumed.events.begin(), SIZE_MAX);
  return !all.empty() && !rest.empty() && rest.front() > all.front() && rest.back() >= all.back();
}

}  // namespace

std::vector<ProgressGuess> guess_progress_in(const History& run) {
  std::map<std::string, std::vector<std::string>> by_task;
  for (const auto line : run.all<LinePrinted>()) by_task[line->who.task].push_back(line->text);
  for (const auto& [task, lines] : by_task) {
    if (auto guesses = guess_progress(lines); !guesses.empty()) return guesses;
  }
  return {};
}

bool has_skipped_training(const History& first, const History& resumed,
                          const std::set<std::string>& restored) {
  const Runs runs{.layout = std::make_shared<const SaveLayout>(learn_layout(first, restored))};
  const RunAnalysis analysis(resumed, runs, {});
  if (analysis.restores.empty()) return false;
  const Restore& restore = analysis.restores.back();
  const int left = runs.layout->saves - (restore.due ? restore.due->number : 0);
  const int made = restore.saves_made.value_or(INT32_MAX);
  return made < runs.layout->saves && made <= left + 1;
}

std::optional<StepCounter> find_step_counter(const History& first, const History* resumed,
                                             const std::vector<StoredObservation>& later_runs) {
  const std::set<std::string> restored =
      resumed != nullptr ? files_restored_in(*resumed) : std::set<std::string>();
  const bool has_resumed = resumed != nullptr && has_skipped_training(first, *resumed, restored);
  for (ProgressGuess& guess : guess_progress_in(first)) {
    const History run = with_steps(first, guess.pattern);
    const auto ends_alike = [&](const StoredObservation& later) {
      return last_step_of(with_steps(later.history(), guess.pattern)) == last_step_of(run);
    };
    if (learn_layout(run, restored).is_log_behind || !std::ranges::all_of(later_runs, ends_alike)) continue;
    // Without a resume to go by, any count of this process would do, so only a label speaks for one.
    const bool is_shown = resumed != nullptr && goes_on(run, with_steps(*resumed, guess.pattern));
    if (is_shown || (!has_resumed && guess.is_labelled)) return StepCounter{std::move(guess), is_shown};
  }
  return std::nullopt;
}

}  // namespace derail
