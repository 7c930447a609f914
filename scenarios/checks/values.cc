// The values that a job reports: whether its ranks agree on them, and whether they are what they should be.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/checkpoint/compare/compare.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"

namespace derail::checks {
namespace {

using Reports = std::vector<std::pair<std::string, std::string>>;  // A task, and its value.

bool are_equal(const std::string& left, const std::string& right, double tolerance) {
  const auto first = parse_number(left);
  const auto second = parse_number(right);
  return left == right ||
         (first && second && compare_numbers(*first, *second, tolerance) != Likeness::different);
}

std::string describe(const Reports& reports) {
  std::map<std::string, std::vector<std::string>> tasks;
  for (const auto& [task, value] : reports) tasks[value].push_back(task);
  std::vector<std::string> parts;
  for (const auto& [value, names] : tasks) {
    if (parts.size() < 4) parts.push_back(fmt::format("{} on {}", value, join_ranges(names)));
  }
  return join(parts);
}

void agree_on_values(const Agreement& wanted, const History& history, Judgement& judgement) {
  std::map<std::tuple<std::string, int, std::optional<int64_t>, int64_t, std::string>, Reports> reports;
  std::map<std::string, std::string> roles;
  for (const TaskInfo& task : history.tasks()) roles[task.name] = task.chief ? "worker" : task.role;
  std::set<std::string> compared;
  for (const auto step : history.all<StepReported>()) {
    for (const auto& [name, value] : step->values) {
      if (!wanted.all_values &&
          std::find(wanted.values.begin(), wanted.values.end(), name) == wanted.values.end())
        continue;
      Reports& same = reports[{roles[step->who.task], step->who.number, step->epoch, step->step, name}];
      same.emplace_back(step->who.task, value);
      if (same.size() > 1) compared.insert(name);
      if (are_equal(same[0].second, value, wanted.tolerance)) continue;
      // The ranks that report later belong in the message too.
      for (const auto later : history.all<StepReported>()) {
        if (later.time <= step.time || later->step != step->step || later->who.number != step->who.number)
          continue;
        for (const auto& [key, text] : later->values) {
          if (key == name && roles[later->who.task] == roles[step->who.task])
            same.emplace_back(later->who.task, text);
        }
      }
      return judgement.fail("ranks-disagree",
                            fmt::format("at step {}, {} is {}", step->step, name, describe(same)));
    }
  }
  for (const std::string& name : wanted.values) {
    if (!compared.contains(name))
      return judgement.doubt("not-checked", fmt::format("no two ranks reported {} for the same step", name));
  }
  if (compared.empty())
    return judgement.doubt("not-checked", "no two ranks reported a value for the same step");
  judgement.confirm(
      fmt::format("the ranks agree on {} at every step", join({compared.begin(), compared.end()})));
}

bool holds(const ExpectedValue& wanted, const std::string& text) {
  const auto number = parse_number(text);
  if (wanted.equals && !are_equal(*wanted.equals, text, 0)) return false;
  return (!wanted.above || (number && *number > *wanted.above)) &&
         (!wanted.below || (number && *number < *wanted.below));
}

void check_value(const ExpectedValue& wanted, const Evidence& evidence, Judgement& judgement) {
  std::vector<std::string> limits;
  if (wanted.equals) limits.push_back(*wanted.equals);
  if (wanted.above) limits.push_back(fmt::format("above {}", *wanted.above));
  if (wanted.below) limits.push_back(fmt::format("below {}", *wanted.below));
  const std::string when = wanted.step ? fmt::format("at step {}", *wanted.step) : "in the end";
  std::map<std::string, std::string> latest;  // By task.
  for (const auto step : evidence.history.all<StepReported>()) {
    const Ending* ending = evidence.endings.find(step->who);
    if (ending == nullptr || !is_named_by(*ending->task, wanted.task) ||
        wanted.step.value_or(step->step) != step->step)
      continue;
    for (const auto& [name, text] : step->values) {
      if (name == wanted.name) latest[step->who.task] = text;
    }
  }
  if (latest.empty())
    return judgement.doubt("not-checked", fmt::format("no value '{}' was reported {}", wanted.name, when));
  for (const auto& [task, text] : latest) {
    if (!holds(wanted, text))
      return judgement.fail("expectation", fmt::format("{}'s {} is {} {}, and should be {}", task,
                                                       wanted.name, text, when, join(limits, " and ")));
  }
  judgement.confirm(fmt::format("{} is {} {}", wanted.name, join(limits, " and "), when));
}

}  // namespace

void ranks_agree(const Evidence& evidence, Judgement& judgement) {
  const Agreement& wanted = evidence.scenario.expect.ranks_agree;
  if (wanted.all_values || !wanted.values.empty()) agree_on_values(wanted, evidence.history, judgement);
  if (evidence.history.outcome() != evidence.scenario.expect.outcome) return;
  for (const auto files : evidence.history.all<RankFilesCompared>()) {
    if (files->likeness <= Likeness::close) judgement.confirm("all ranks wrote the same " + files->pattern);
    if (files->likeness == Likeness::unknown) judgement.doubt("not-checked", files->detail);
    if (files->likeness == Likeness::different) judgement.fail("ranks-disagree", files->detail);
  }
}

void expected_values(const Evidence& evidence, Judgement& judgement) {
  if (!evidence.went_as_planned || evidence.history.outcome() != evidence.scenario.expect.outcome) return;
  for (const ExpectedValue& wanted : evidence.scenario.expect.values)
    check_value(wanted, evidence, judgement);
}

}  // namespace derail::checks
