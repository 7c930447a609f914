// The values that a job reports: whether its ranks agree on them, and whether they are what they should be.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "derail/checkpoint/compare/compare.h"
#include "derail/core/folded_steps.h"
#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/check.h"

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

std::string role_of(const TaskInfo& task) { return task.chief ? "worker" : task.role; }

// A step of a task, or of one of the ranks under its launcher if those report any.
struct StepReport {
  StepReported step;  // `who` names the rank.
  const AttemptRecord* of;
  std::optional<int> rank;
  bool is_beside_ranks = false;  // It is the task's own, such as that of an evaluation after the launcher.
};

// In the order of the history. The task's copy of what a rank has reported is left out.
std::vector<StepReport> reports_in(const Evidence& evidence) {
  std::set<Attempt> with_ranks;
  std::set<std::tuple<Attempt, int64_t, std::string, std::string>> of_ranks;
  for (const auto step : evidence.history.all<RankStepped>()) {
    for (const auto& [name, value] : step->values) {
      with_ranks.insert(step->who);
      of_ranks.emplace(step->who, step->step, name, value);
    }
  }
  std::vector<StepReport> reports;
  for_each_event(evidence.history, [&](const Event& event, size_t) {
    if (const auto* step = std::get_if<RankStepped>(&event.data))
      reports.push_back(
          {{{fmt::format("rank-{}", step->rank), step->who.number}, step->step, step->epoch, step->values},
           evidence.exits.find(step->who),
           step->rank});
    if (const auto* step = std::get_if<StepReported>(&event.data)) {
      reports.push_back({*step, evidence.exits.find(step->who), {}, with_ranks.contains(step->who)});
      std::erase_if(reports.back().step.values, [&](const auto& value) {
        return of_ranks.contains({step->who, step->step, value.first, value.second});
      });
    }
  });
  std::erase_if(reports, [](const StepReport& report) { return report.of == nullptr; });
  return reports;
}

// The job went on with fewer tasks or ranks, so this one did not see the end.
bool has_left_early(const Evidence& evidence, const StepReport& last) {
  const AttemptRecord& ending = *last.of;
  if (!last.rank) {
    const AttemptRecord* latest = &ending;
    while (const AttemptRecord* next = evidence.exits.find({ending.who.task, latest->who.number + 1}))
      latest = next;
    return latest->replaced.has_value();
  }
  const auto ranks = evidence.history.all<RankStarted>();
  int final_attempt = 0;
  for (const auto rank : ranks) final_attempt = std::max(final_attempt, rank->who.number);
  return ending.replaced && std::ranges::none_of(ranks, [&](const auto& rank) {
           return rank->rank == last.rank &&
                  (rank->who.number == final_attempt || evidence.scenario.job.restart == RestartPolicy::task);
         });
}

// For a role and the name of a value: the furthest epoch and step for which each task has reported it.
using Position = std::pair<std::optional<int64_t>, int64_t>;
using Extents = std::map<std::pair<std::string, std::string>, std::map<std::string, Position>>;

// A task that ended well without saying what its peers said was not shown to agree with them.
std::optional<std::string> find_missing_report(const Extents& extents, const ExitAttribution& exits) {
  for (const auto& [key, tasks] : extents) {
    const auto& [role, name] = key;
    if (tasks.size() < 2) continue;
    Position furthest;
    for (const auto& [task, position] : tasks) furthest = std::max(furthest, position);
    for (const AttemptRecord& ending : exits.all()) {
      if (role_of(*ending.task) != role || ending.replaced || ending.cause != Cause::own ||
          ending.has_failed())
        continue;
      std::vector<std::string> reporters;
      for (const auto& rank :
           tasks.contains(ending.who.task) ? std::vector<Timed<RankExited>>() : ending.rank_exits)
        reporters.push_back(fmt::format("rank-{}", rank->rank));
      // Often only the first rank of each node prints.
      const auto has_reported = [&, &tasks = tasks](const std::string& rank) { return tasks.contains(rank); };
      if (std::ranges::count_if(reporters, has_reported) == 1)
        std::erase_if(reporters, std::not_fn(has_reported));
      for (const std::string& reporter : reporters.empty() ? std::vector{ending.who.task} : reporters) {
        const auto own = tasks.find(reporter);
        if (own == tasks.end() || own->second < furthest)
          return fmt::format("{} did not report {} for step {}", reporter, name, furthest.second);
      }
    }
  }
  return std::nullopt;
}

void agree_on_values(const Agreement& wanted, const Evidence& evidence, Judgement& judgement) {
  // By round, epoch, step, role and name, so that the first disagreement comes first.
  std::map<std::tuple<int, Position, std::string, std::string>, Reports> reports;
  // A task that is started again on its own rejoins peers that are still in their first attempt.
  const bool has_rounds = evidence.scenario.job.restart != RestartPolicy::task;
  Extents extents;
  for (const StepReport& report : reports_in(evidence)) {
    if (report.is_beside_ranks) continue;
    const StepReported* step = &report.step;
    const std::string& task = step->who.task;
    const std::string role = role_of(*report.of->task);
    const Position position(step->epoch, step->step);
    for (const auto& [name, value] : step->values) {
      if (!wanted.all_values && !contains(wanted.values, name)) continue;
      reports[{has_rounds ? step->who.number : 0, position, role, name}].emplace_back(task, value);
      Position& furthest = extents[{role, name}][task];
      furthest = std::max(furthest, position);
    }
  }
  std::set<std::string> compared;
  for (const auto& [key, same] : reports) {
    const auto& [round, position, role, name] = key;
    const auto& first = same.front();
    if (std::ranges::all_of(same, [&](const auto& one) { return one.first == first.first; })) continue;
    compared.insert(name);
    for (const auto& one : same) {
      if (!are_equal(first.second, one.second, wanted.tolerance))
        return judgement.fail(FindingKind::ranks_disagree,
                              fmt::format("at step {}, {} is {}", position.second, name, describe(same)));
    }
  }
  for (const std::string& name : wanted.values) {
    if (!compared.contains(name))
      return judgement.doubt(FindingKind::not_checked,
                             fmt::format("no two ranks reported {} for the same step", name));
  }
  if (compared.empty())
    return judgement.doubt(FindingKind::not_checked, "no two ranks reported a value for the same step");
  if (const auto missing = find_missing_report(extents, evidence.exits))
    return judgement.doubt(FindingKind::not_checked, *missing);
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
  // By task or rank, its reports for the step that it reported last.
  using Moment = std::pair<int, Position>;
  std::map<std::string, std::map<Moment, std::vector<std::string>>> reports;
  const auto moment_of = [](const StepReported& step) {
    return Moment(step.who.number, {step.epoch, step.step});
  };
  const std::vector<StepReport> all = reports_in(evidence);
  std::map<std::string, const StepReport*> latest;
  for (const StepReport& report : all) {
    const StepReported& step = report.step;
    const bool is_meant =
        is_named_by(*report.of->task, wanted.task) ||
        (!report.is_beside_ranks && rank_in(wanted.task) == report.rank.value_or(report.of->task->rank));
    if (!is_meant || wanted.step.value_or(step.step) != step.step) continue;
    for (const auto& [name, text] : step.values) {
      if (name != wanted.name) continue;
      // What the task says before or after its ranks is earlier or later, and not beside them.
      if (!latest.contains(step.who.task))
        std::erase_if(latest, [&](const auto& one) {
          return one.second->of->task == report.of->task &&
                 one.second->rank.has_value() != report.rank.has_value();
        });
      latest[step.who.task] = &report;
      reports[step.who.task][moment_of(step)].push_back(text);
    }
  }
  std::erase_if(latest,
                [&](const auto& one) { return !wanted.step && has_left_early(evidence, *one.second); });
  if (latest.empty())
    return judgement.doubt(FindingKind::not_checked,
                           fmt::format("no value '{}' was reported {}", wanted.name, when));
  std::vector<std::string> tasks;
  for (const auto& [task, last] : latest) {
    tasks.push_back(task);
    for (const std::string& text : reports[task][moment_of(last->step)]) {
      if (!holds(wanted, text))
        return judgement.fail(FindingKind::expectation,
                              fmt::format("{}'s {} is {} {}, and should be {}", task, wanted.name, text, when,
                                          join(limits, " and ")));
    }
  }
  judgement.confirm(
      fmt::format("{} is {} {}, on {}", wanted.name, join(limits, " and "), when, join_ranges(tasks)));
}

}  // namespace

void ranks_agree(const Evidence& evidence, Judgement& judgement) {
  const Agreement& wanted = evidence.scenario.expect.ranks_agree;
  if (wanted.all_values || !wanted.values.empty()) agree_on_values(wanted, evidence, judgement);
  if (evidence.history.outcome() != evidence.scenario.expect.outcome) return;
  for (const auto files : evidence.history.all<RankFilesCompared>()) {
    if (files->likeness <= Likeness::close) judgement.confirm("all ranks wrote the same " + files->pattern);
    if (files->likeness == Likeness::unknown) judgement.doubt(FindingKind::not_checked, files->detail);
    if (files->likeness == Likeness::different) judgement.fail(FindingKind::ranks_disagree, files->detail);
  }
}

void expected_values(const Evidence& evidence, Judgement& judgement) {
  if (!evidence.went_as_planned || evidence.history.outcome() != evidence.scenario.expect.outcome) return;
  for (const ExpectedValue& wanted : evidence.scenario.expect.values)
    check_value(wanted, evidence, judgement);
}

}  // namespace derail::checks
