#include "derail/scenarios/checks/differences.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "derail/checkpoint/compare/compare.h"
#include "derail/core/folded_steps.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/resumes.h"
#include "derail/scenarios/checks/step_table.h"

namespace derail {
namespace {

// A progress bar shows whichever steps it finds time for, and then a missing or an extra one means nothing.
bool is_evenly_spaced(const StepTable& task) {
  std::set<int64_t> gaps;
  const StepKey* before = nullptr;
  for (const StepTable::Row& row : task.rows()) {
    if (before != nullptr && before->epoch == row.key.epoch && before->step != row.key.step)
      gaps.insert(row.key.step - before->step);
    before = &row.key;
  }
  return gaps.size() <= 1;
}

// 0.001 for "1.250" and for "2.5e-02". A whole number is exact.
double last_digit_of(const std::string& number) {
  const size_t point = number.find('.');
  const size_t end = std::min(number.find_first_of("eE"), number.size());
  if (point == std::string::npos) return 0;
  const double exponent = end < number.size() ? parse_number(number.substr(end + 1)).value_or(0) : 0;
  return std::pow(10.0, exponent - static_cast<double>(end - point - 1));
}

std::optional<StepDifference> value_difference(const StepReported& expected, const StepReported& actual,
                                               const Expectations& expect) {
  const CompareRules rules{expect.tolerance, expect.ignore};
  if (actual.values.empty() && !expected.values.empty())
    return StepDifference{expected.values[0].first + " is not reported"};
  for (const auto& [name, text] : actual.values) {
    const auto wanted = std::ranges::find_if(
        expected.values, [&name = name](const auto& value) { return value.first == name; });
    if (wanted == expected.values.end() || wanted->second == text || rules.ignores(name)) continue;
    const auto left = parse_number(wanted->second);
    const auto right = parse_number(text);
    if (left && right && compare_numbers(*left, *right, rules.tolerance) != Likeness::different) continue;
    if (expect.exact_state && printed_distance(wanted->second, text) <= rules.tolerance) continue;
    return StepDifference{fmt::format("{} is {} instead of {}", name, text, wanted->second), nullptr, name};
  }
  return std::nullopt;
}

std::optional<StepDifference> report_difference(StepTable& expected, const StepReported& step,
                                                bool with_epoch, bool may_go_further,
                                                const Expectations& expect) {
  const StepKey key = key_of(step, with_epoch);
  const auto who = [&] { return fmt::format("{} (attempt {})", step.who.task, step.who.number); };
  if (key > expected.rows().back().key && !may_go_further)
    return StepDifference{
        fmt::format("{} reports {}, and the baseline ends before that", who(), describe(key))};
  std::optional<StepDifference> first;
  for (const StepReported* report : expected.reports_of(key)) {
    std::optional<StepDifference> difference = value_difference(*report, step, expect);
    if (!difference) return std::nullopt;
    if (!first) first = std::move(difference);
  }
  if (first) first->text = fmt::format("at {} of {}, {}", describe(key), who(), first->text);
  return first;
}

std::optional<std::string> extent_difference(const std::string& task, const StepTable& expected,
                                             const StepTable& actual, size_t interruptions,
                                             bool may_lose_lines) {
  // A task can die after doing and saving a step, and before reporting it.
  size_t missing = 0;
  std::optional<StepKey> first_missing;
  const StepKey* before = nullptr;
  for (const StepTable::Row& row : expected.rows()) {
    const bool is_new = before == nullptr || *before != row.key;
    before = &row.key;
    if (!is_new || actual.contains(row.key)) continue;
    if (!first_missing) first_missing = row.key;
    ++missing;
  }
  if (!first_missing) return std::nullopt;
  const StepKey& last = expected.rows().back().key;
  // If the last attempt reports steps, it has to get to the end.
  const bool has_last_attempt = actual.attempts().contains(static_cast<int>(interruptions));
  const bool ends_early =
      !actual.contains(last) && (may_lose_lines ? has_last_attempt
                                                : actual.attempts().size() > interruptions ||
                                                      missing > std::max<size_t>(1, interruptions));
  if (ends_early) return fmt::format("{} never reaches {}, the baseline's last", task, describe(last));
  if (missing > interruptions && !may_lose_lines && is_evenly_spaced(expected))
    return fmt::format("{} skips {}", task, describe(*first_missing));
  return std::nullopt;
}

}  // namespace

double printed_distance(const std::string& expected, const std::string& actual) {
  const auto left = parse_number(expected);
  const auto right = parse_number(actual);
  if (!left || !right || !std::isfinite(*right - *left)) return expected == actual ? 0 : INFINITY;
  const double rounding = 1.001 * std::min(last_digit_of(expected), last_digit_of(actual));
  return std::max(0.0, std::abs(*right - *left) - rounding) / (1 + std::abs(*left));
}

bool are_steps_only_numbers(const History& baseline, const History& run) {
  const auto outputs = run.all<Compared>();
  return std::ranges::any_of(outputs,
                             [](const auto& one) { return one->scope != Compared::Scope::record; }) &&
         !reports_values(baseline);
}

std::vector<std::string> output_differences(const History& history, Likeness likeness) {
  std::vector<std::string> found;
  for (const auto compared : history.all<Compared>()) {
    if (compared->likeness == likeness)
      found.push_back(fmt::format("{}: {}", compared->path, compared->detail));
  }
  return found;
}

std::optional<StepDifference> locate_step_difference(const History& baseline, const History& run,
                                                     const Expectations& expect, bool may_lose_lines) {
  if (are_steps_only_numbers(baseline, run)) return std::nullopt;
  const bool with_epoch = counts_per_epoch(baseline);
  auto expected = StepTable::of_tasks(baseline, with_epoch);
  // How far these get before they are stopped is a matter of timing.
  std::set<std::string> cut_off;
  std::set<std::string> left;
  for (const TaskInfo& task : run.tasks()) {
    if (task.service || (!task.chief && !task.is_later && run.tasks().front().chief))
      cut_off.insert(task.name);
  }
  // And these were not started again, since the job went on with fewer ranks.
  for (const auto restart : run.all<Restarted>()) {
    for (const Attempt& who : restart->ended) left.insert(who.task);
    for (const auto start : run.all<TaskStarted>()) {
      if (start.time >= restart.time) left.erase(start->who.task);
    }
  }
  cut_off.merge(left);
  std::optional<StepDifference> first;
  find_step(run, [&](Timed<StepReported> step) {
    const auto task = expected.find(step->who.task);
    if (task != expected.end())
      first = report_difference(task->second, *step, with_epoch, cut_off.contains(step->who.task), expect);
    if (first) first->report = std::make_shared<const StepReported>(*step);
    return first.has_value();
  });
  if (first) return first;
  if (run.outcome() != Outcome::completed) return std::nullopt;
  auto actual = StepTable::of_tasks(run, with_epoch);
  const size_t interruptions = std::max(run.all<Restarted>().size(), run.all<RunAgain>().size());
  for (const TaskInfo& task : run.tasks()) {
    if (cut_off.contains(task.name) || !expected.contains(task.name)) continue;
    if (auto difference = extent_difference(task.name, expected.at(task.name), actual[task.name],
                                            interruptions, may_lose_lines))
      return StepDifference{std::move(*difference)};
  }
  return std::nullopt;
}

std::optional<std::string> first_step_difference(const History& baseline, const History& run,
                                                 const Expectations& expect) {
  const auto difference = locate_step_difference(baseline, run, expect);
  return difference ? std::optional(difference->text) : std::nullopt;
}

bool differs_from_baseline(const Scenario& scenario, const History& baseline, const History& trial) {
  const auto outputs = trial.all<Compared>();
  return std::ranges::any_of(
             outputs,
             [](const auto& one) { return one->likeness == Likeness::different || !one->records.empty(); }) ||
         first_step_difference(baseline, trial, scenario.expect);
}

std::vector<std::string> differences_between(const History& baseline, const History& second,
                                             const Expectations& expect) {
  std::vector<std::string> found = output_differences(second, Likeness::different);
  for (std::string& unknown : output_differences(second, Likeness::unknown))
    found.push_back(std::move(unknown));
  if (auto step = first_step_difference(baseline, second, expect)) found.push_back(std::move(*step));
  return found;
}

}  // namespace derail
