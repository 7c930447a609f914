// Whether the job with faults did and produced the same as the job without.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/checkpoint/compare/compare.h"
#include "derail/checkpoint/compare/values.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/resumes.h"
#include "derail/scenarios/checks/checks.h"

namespace derail {
namespace {

using StepKey = std::pair<std::optional<int64_t>, int64_t>;  // The epoch, if it is needed, and the step.

struct TaskSteps {
  std::multimap<StepKey, const StepReported*> reports;  // Several ranks may print into one task's pipe.
  std::set<int> attempts;
};

// Only steps that start again in each epoch need their epoch. Otherwise it does harm: a job that resumes in
// the middle of an epoch may not announce it.
StepKey key_of(const StepReported& step, bool with_epoch) {
  return {with_epoch ? step.epoch : std::nullopt, step.step};
}

std::map<std::string, TaskSteps> steps_by_task(const History& history, bool with_epoch) {
  std::map<std::string, TaskSteps> tasks;
  for (const auto step : history.all<StepReported>()) {
    TaskSteps& task = tasks[step->who.task];
    task.reports.emplace(key_of(*step, with_epoch), step.data);
    task.attempts.insert(step->who.number);
  }
  return tasks;
}

std::string describe(const StepKey& key) {
  return key.first ? fmt::format("step {} of epoch {}", key.second, *key.first)
                   : fmt::format("step {}", key.second);
}

// A progress bar shows whichever steps it finds time for, and then a missing or an extra one means nothing.
bool is_evenly_spaced(const TaskSteps& task) {
  std::set<int64_t> gaps;
  const StepKey* before = nullptr;
  for (const auto& [key, report] : task.reports) {
    if (before != nullptr && before->first == key.first && before->second != key.second)
      gaps.insert(key.second - before->second);
    before = &key;
  }
  return gaps.size() <= 1;
}

std::optional<StepDifference> value_difference(const StepReported& expected, const StepReported& actual,
                                               const CompareRules& rules) {
  if (actual.values.empty() && !expected.values.empty())
    return StepDifference{expected.values[0].first + " is not reported", &actual};
  for (const auto& [name, text] : actual.values) {
    const auto wanted = std::find_if(expected.values.begin(), expected.values.end(),
                                     [&name = name](const auto& value) { return value.first == name; });
    if (wanted == expected.values.end() || wanted->second == text || rules.ignores(name)) continue;
    const auto left = parse_number(wanted->second);
    const auto right = parse_number(text);
    if (left && right && compare_numbers(*left, *right, rules.tolerance) != Likeness::different) continue;
    return StepDifference{fmt::format("{} is {} instead of {}", name, text, wanted->second), &actual, name};
  }
  return std::nullopt;
}

std::optional<std::string> extent_difference(const std::string& task, const TaskSteps& expected,
                                             const TaskSteps& actual, size_t interruptions,
                                             bool may_lose_lines) {
  // A task can die after doing and saving a step, and before reporting it.
  size_t missing = 0;
  std::optional<StepKey> first_missing;
  for (auto entry = expected.reports.begin(); entry != expected.reports.end();
       entry = expected.reports.upper_bound(entry->first)) {
    if (actual.reports.contains(entry->first)) continue;
    if (!first_missing) first_missing = entry->first;
    ++missing;
  }
  if (!first_missing) return std::nullopt;
  const StepKey& last = expected.reports.rbegin()->first;
  // If the last attempt reports steps, it has to get to the end.
  const bool has_last_attempt = actual.attempts.contains(static_cast<int>(interruptions));
  const bool ends_early =
      !actual.reports.contains(last) && (may_lose_lines ? has_last_attempt
                                                        : actual.attempts.size() > interruptions ||
                                                              missing > std::max<size_t>(1, interruptions));
  if (ends_early) return fmt::format("{} never reaches {}, the baseline's last", task, describe(last));
  if (missing > interruptions && !may_lose_lines && is_evenly_spaced(expected))
    return fmt::format("{} skips {}", task, describe(*first_missing));
  return std::nullopt;
}

// Bars skip steps and count what they like, so numbers without values have no say against outputs.
bool are_steps_only_numbers(const History& baseline, const History& run) {
  const auto steps = baseline.all<StepReported>();
  const auto outputs = run.all<Compared>();
  return std::any_of(outputs.begin(), outputs.end(),
                     [](const auto& one) { return one->scope != Compared::Scope::record; }) &&
         std::all_of(steps.begin(), steps.end(), [](const auto& one) { return one->values.empty(); });
}

std::vector<std::string> output_differences(const History& history, Likeness likeness) {
  std::vector<std::string> found;
  for (const auto compared : history.all<Compared>()) {
    if (compared->likeness == likeness)
      found.push_back(fmt::format("{}: {}", compared->path, compared->detail));
  }
  return found;
}

}  // namespace

std::optional<StepDifference> locate_step_difference(const History& baseline, const History& run,
                                                     double tolerance, const std::vector<std::string>& ignore,
                                                     bool may_lose_lines) {
  if (are_steps_only_numbers(baseline, run)) return std::nullopt;
  const CompareRules rules{tolerance, ignore};
  const bool with_epoch = counts_per_epoch(baseline);
  const auto expected = steps_by_task(baseline, with_epoch);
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
  for (const auto step : run.all<StepReported>()) {
    const auto task = expected.find(step->who.task);
    if (task == expected.end()) continue;
    const StepKey key = key_of(*step, with_epoch);
    const auto [first, last] = task->second.reports.equal_range(key);
    const std::string who = fmt::format("{} (attempt {})", step->who.task, step->who.number);
    if (first == last) {
      const bool is_beyond = key > task->second.reports.rbegin()->first;
      if (is_beyond && !cut_off.contains(step->who.task))
        return StepDifference{
            fmt::format("{} reports {}, and the baseline ends before that", who, describe(key)), step.data};
      continue;
    }
    if (std::all_of(first, last, [&](const auto& entry) {
          return value_difference(*entry.second, *step, rules).has_value();
        })) {
      StepDifference difference = value_difference(*first->second, *step, rules).value_or(StepDifference());
      difference.text = fmt::format("at {} of {}, {}", describe(key), who, difference.text);
      return difference;
    }
  }
  if (run.outcome() != Outcome::completed) return std::nullopt;
  auto actual = steps_by_task(run, with_epoch);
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
                                                 double tolerance, const std::vector<std::string>& ignore) {
  const auto difference = locate_step_difference(baseline, run, tolerance, ignore);
  return difference ? std::optional(difference->text) : std::nullopt;
}

bool differs_from_baseline(const Scenario& scenario, const History& baseline, const History& trial) {
  const auto outputs = trial.all<Compared>();
  return std::any_of(
             outputs.begin(), outputs.end(),
             [](const auto& one) { return one->likeness == Likeness::different || !one->records.empty(); }) ||
         first_step_difference(baseline, trial, scenario.expect.tolerance, scenario.expect.ignore);
}

std::vector<std::string> differences_between(const History& baseline, const History& second,
                                             const Expectations& expect) {
  std::vector<std::string> found = output_differences(second, Likeness::different);
  for (std::string& unknown : output_differences(second, Likeness::unknown))
    found.push_back(std::move(unknown));
  if (auto step = first_step_difference(baseline, second, expect.tolerance, expect.ignore))
    found.push_back(std::move(*step));
  return found;
}

namespace checks {
namespace {

constexpr size_t most_outputs_described = 3;

// The outputs that the verdict rests on.
std::vector<const Compared*> deciding_outputs(const Evidence& evidence) {
  std::vector<const Compared*> outputs;
  for (const auto output : evidence.history.all<Compared>()) {
    if (output->scope != Compared::Scope::record && !is_save_of_another_step(evidence, *output))
      outputs.push_back(output.data);
  }
  return outputs;
}

// If the user has named a file in which only records differ, this says how to leave those out.
std::string hint_for(const std::vector<const Compared*>& differing) {
  std::set<std::string> globs;
  for (const Compared* output : differing) {
    if (!output->are_tensors_equal || output->values.empty()) return "";
    for (const std::string& name : output->values) globs.insert("'" + glob_for_value(name) + "'");
  }
  return globs.empty() ? ""
                       : fmt::format(". All tensors are equal; if these are only records, add `ignore: [{}]`",
                                     join({globs.begin(), globs.end()}));
}

// A difference proves nothing unless two clean runs agree in that very thing.
void judge_difference(const Evidence& evidence, const std::optional<std::string>& step,
                      Judgement& judgement) {
  const std::optional<History>& second = evidence.runs.second_baseline;
  if (!second || second->outcome() == Outcome::interrupted) {
    return judgement.doubt(
        FindingKind::not_checked,
        "the run differs from the baseline, and whether a second baseline would too was not checked");
  }
  if (const auto failure = baseline_failure(evidence.scenario, *second)) {
    return judgement.doubt(
        FindingKind::baseline_failed,
        "the run differs from the baseline, and in a second run without faults, " + *failure);
  }
  std::vector<std::string> real;
  std::vector<std::string> noise = output_differences(*second, Likeness::different);
  const auto clean_step = first_step_difference(
      *evidence.runs.baseline, *second, evidence.scenario.expect.tolerance, evidence.scenario.expect.ignore);
  if (clean_step) noise.push_back(*clean_step);
  if (step && !clean_step) real.push_back(*step);
  const auto repeats = second->all<Compared>();
  std::vector<const Compared*> differing;
  for (const Compared* compared : deciding_outputs(evidence)) {
    const bool is_repeatable = std::any_of(repeats.begin(), repeats.end(), [&](const auto& repeat) {
      return repeat->path == compared->path && repeat->likeness <= Likeness::close;
    });
    if (compared->likeness == Likeness::different && is_repeatable) differing.push_back(compared);
  }
  const std::string hint = real.empty() ? hint_for(differing) : "";
  std::vector<std::string> subjects;
  for (const Compared* output : differing) {
    subjects.push_back(output->path);
    if (subjects.size() <= most_outputs_described)
      real.push_back(fmt::format("{}: {}", output->path, output->detail));
  }
  if (subjects.size() > most_outputs_described)
    real.push_back(fmt::format("and {} more", subjects.size() - most_outputs_described));
  if (!real.empty()) {
    judgement.fail(FindingKind::diverged, "the job does not repeat the baseline: " + join(real, "; ") + hint);
    judgement.findings.back().subjects = subjects;
  }
  if (real.empty() || !noise.empty())
    judgement.doubt(FindingKind::not_repeatable,
                    fmt::format("two runs without faults differ: {}. `tolerance` or `ignore` may help",
                                join(noise, "; ")));
}

}  // namespace

bool is_save_of_another_step(const Evidence& evidence, const Compared& output) {
  const SaveLayout& layout = *evidence.analysis.layout;
  if (output.scope != Compared::Scope::state || !output.may_be_of_another_step ||
      evidence.analysis.has_same_last_save())
    return false;
  const std::string glob = newest_glob_in(output.path).value_or(output.path);
  const std::vector<FileVersion>& files = evidence.analysis.files.versions;
  return std::any_of(files.begin(), files.end(), [&](const FileVersion& file) {
    return is_within_match(file.name, glob) && layout.members.contains(layout.key_of(file.name));
  });
}

void same_as_baseline(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  if (!expect.same_as_baseline || evidence.history.outcome() != expect.outcome) return;
  if (!evidence.runs.baseline)
    return judgement.doubt(FindingKind::not_checked, "there is no baseline to compare with");
  const History& baseline = *evidence.runs.baseline;
  const auto step = locate_step_difference(baseline, evidence.history, expect.tolerance, expect.ignore,
                                           evidence.analysis.layout->is_log_behind);
  const std::vector<const Compared*> outputs = deciding_outputs(evidence);
  if (step || std::any_of(outputs.begin(), outputs.end(),
                          [](const Compared* one) { return one->likeness == Likeness::different; }))
    return judge_difference(evidence, step ? std::optional(step->text) : std::nullopt, judgement);
  if (outputs.empty() && !evidence.scenario.job.state_outputs.empty())
    return judgement.doubt(FindingKind::not_checked,
                           "the job's last save is of another step than an uninterrupted run's, and it "
                           "leaves nothing else to compare. Have it save when it ends");

  // A baseline with other roles may have no task in common with the run.
  const auto clean_steps = steps_by_task(baseline, false);
  const auto steps = evidence.history.all<StepReported>();
  const bool has_steps = std::any_of(steps.begin(), steps.end(),
                                     [&](const auto& one) { return clean_steps.contains(one->who.task); });
  const std::vector<Resume>& resumes = evidence.analysis.resumes.found;
  const auto leap = std::find_if(resumes.begin(), resumes.end(),
                                 [](const Resume& resume) { return resume.from_at_least > resume.reached; });
  if (has_steps && leap != resumes.end() && baseline.all<StepReported>()[0]->values.empty() &&
      evidence.history.all<Compared>().empty()) {
    return judgement.doubt(
        FindingKind::not_checked,
        fmt::format("step {} was never reported, and there is no value or output to show that it was done",
                    leap->from));
  }
  std::vector<std::string> unmatched;
  for (const auto& [task, reports] : steps_by_task(evidence.history, false)) {
    if (!clean_steps.contains(task)) unmatched.push_back(task);
  }
  const bool has_values =
      std::any_of(steps.begin(), steps.end(), [](const auto& one) { return !one->values.empty(); });
  if (has_steps) {
    if (!are_steps_only_numbers(baseline, evidence.history))
      judgement.confirm(
          fmt::format("its steps {}are the baseline's{}", has_values ? "and reported values " : "",
                      unmatched.empty() ? "" : ", which has none for " + join_ranges(unmatched)));
  } else if (!unmatched.empty()) {
    judgement.warn(
        FindingKind::not_checked,
        fmt::format("the baseline has no steps for {}, so steps were not compared", join_ranges(unmatched)));
  } else if (evidence.scenario.job.progress) {
    judgement.warn(FindingKind::not_checked, "`progress` gave no step, so steps were not compared");
  }

  if (!has_steps && outputs.empty())
    judgement.doubt(FindingKind::not_checked,
                    "there are neither outputs nor steps to compare with the baseline");
  if (has_steps && !has_values && outputs.empty())
    judgement.warn(FindingKind::not_checked,
                   "only the numbers of the steps were compared, so wrong weights would go unnoticed");
  for (const Compared* compared : outputs) {
    if (compared->likeness == Likeness::unknown) {
      judgement.doubt(FindingKind::not_checked,
                      fmt::format("{} was not compared: {}", compared->path, compared->detail));
    } else {
      std::vector<std::string> apart = CompareRules{0, expect.ignore}.for_file(compared->path).whole_names;
      std::copy_if(expect.ignore.begin(), expect.ignore.end(), std::back_inserter(apart),
                   [](const std::string& glob) { return glob.find(':') == std::string::npos; });
      apart.insert(apart.end(), compared->texts.begin(), compared->texts.end());
      judgement.confirm(
          fmt::format("{}{} equals the uninterrupted run's {}{}",
                      compared->scope == Compared::Scope::state ? "the state in " : "", compared->path,
                      compared->likeness == Likeness::identical ? "bit for bit"
                                                                : fmt::format("within {}", expect.tolerance),
                      apart.empty() ? "" : ", apart from " + join(apart)));
    }
  }
}

}  // namespace checks
}  // namespace derail
