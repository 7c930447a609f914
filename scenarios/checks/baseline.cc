// Whether the job with faults did and produced the same as the job without.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "derail/checkpoint/compare/compare.h"
#include "derail/checkpoint/compare/values.h"
#include "derail/core/folded_steps.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/check.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/differences.h"

namespace derail::checks {
namespace {

constexpr size_t most_outputs_described = 3;

std::set<std::string> tasks_with_steps(const History& history) {
  std::set<std::string> tasks;
  for (const auto step : outer_steps(history)) tasks.insert(step->who.task);
  return tasks;
}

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
  if (evidence.scenario.job.entropy && may_have_started_over(evidence.analysis) &&
      differences_between(*evidence.runs.baseline, *second, evidence.scenario.expect).empty()) {
    judgement.doubt(FindingKind::not_checked,
                    "the job has no seed and was not seen to go on from a save, so it was bound to end "
                    "differently; aim the fault after a save");
    judgement.findings.back().reason = Reason::started_over;
    return;
  }
  std::vector<std::string> real;
  std::vector<std::string> noise = output_differences(*second, Likeness::different);
  const auto clean_step = first_step_difference(*evidence.runs.baseline, *second, evidence.scenario.expect);
  if (clean_step) noise.push_back(*clean_step);
  if (step && !clean_step) real.push_back(*step);
  const auto repeats = second->all<Compared>();
  std::vector<const Compared*> differing;
  for (const Compared* compared : deciding_outputs(evidence)) {
    const bool is_repeatable = std::ranges::any_of(repeats, [&](const auto& repeat) {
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

// A constant, such as a learning rate, shows nothing of the training state.
bool has_changing_values(const History& history) {
  std::map<std::pair<std::string, std::string>, std::string> first;  // By task and name.
  for (const auto step : outer_steps(history)) {
    for (const auto& [name, value] : step->values) {
      if (first.try_emplace({step->who.task, name}, value).first->second != value) return true;
    }
  }
  return false;
}

}  // namespace

bool may_have_started_over(const Restore& restore) {
  return restore.result != Restore::Result::none && !restore.goes_on_counting &&
         (restore.has_started_over || !restore.read || (!restore.due && !restore.is_after_training));
}

bool may_have_started_over(const RunAnalysis& analysis) {
  if (!analysis.restores.empty())
    return std::ranges::any_of(analysis.restores,
                               [](const Restore& one) { return may_have_started_over(one); });
  const std::vector<Resume>& resumes = analysis.resumes.found;
  const bool was_restarted =
      !analysis.history.all<Restarted>().empty() || !analysis.history.all<RunAgain>().empty();
  return was_restarted && (resumes.empty() || std::ranges::any_of(resumes, &Resume::from_scratch));
}

bool is_save_of_another_step(const Evidence& evidence, const Compared& output) {
  return output.scope == Compared::Scope::state && output.may_be_of_another_step &&
         !evidence.analysis.has_same_last_save() && evidence.analysis.is_in_saves(output.path);
}

void same_as_baseline(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  if (!expect.same_as_baseline || evidence.history.outcome() != expect.outcome) return;
  if (!evidence.runs.baseline)
    return judgement.doubt(FindingKind::not_checked, "there is no baseline to compare with");
  const History& baseline = *evidence.runs.baseline;
  // The steps of an attempt that lives on are not recorded, and the next may go on from one of its saves.
  const bool may_lose_lines = evidence.analysis.layout->is_log_behind ||
                              std::ranges::any_of(evidence.exits.all(), &AttemptRecord::was_overlapped);
  const auto step = locate_step_difference(baseline, evidence.history, expect, may_lose_lines);
  const std::vector<const Compared*> outputs = deciding_outputs(evidence);
  if (step ||
      std::ranges::any_of(outputs, [](const Compared* one) { return one->likeness == Likeness::different; }))
    return judge_difference(evidence, step ? std::optional(step->text) : std::nullopt, judgement);
  const bool has_values = reports_values(evidence.history);
  const bool has_left_a_save_out =
      std::ranges::any_of(evidence.history.all<Compared>(),
                          [&](const auto& output) { return is_save_of_another_step(evidence, *output); });
  if (has_left_a_save_out && (outputs.empty() || !has_changing_values(evidence.history)) &&
      std::ranges::all_of(outputs, &Compared::lacks_training_state))
    return judgement.doubt(FindingKind::not_checked,
                           "the job's last save may be of another step than an uninterrupted run's, and it "
                           "leaves no other training state to compare. Have it print each step and save when "
                           "it ends");

  // A baseline with other roles may have no task in common with the run.
  const auto clean_steps = tasks_with_steps(baseline);
  const auto steps = outer_steps(evidence.history);
  const bool has_steps =
      std::ranges::any_of(steps, [&](const auto& one) { return clean_steps.contains(one->who.task); });
  const std::vector<Resume>& resumes = evidence.analysis.resumes.found;
  const auto leap = std::ranges::find_if(
      resumes, [](const Resume& resume) { return resume.from_at_least > resume.reached; });
  if (has_steps && leap != resumes.end() && outer_steps(baseline)[0]->values.empty() &&
      evidence.history.all<Compared>().empty()) {
    return judgement.doubt(
        FindingKind::not_checked,
        fmt::format("step {} was never reported, and there is no value or output to show that it was done",
                    leap->from));
  }
  std::vector<std::string> unmatched;
  for (const std::string& task : tasks_with_steps(evidence.history)) {
    if (!clean_steps.contains(task)) unmatched.push_back(task);
  }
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
      std::ranges::copy_if(expect.ignore, std::back_inserter(apart),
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

}  // namespace derail::checks
