// Whether the run put the job to the test that the scenario describes, and what it left behind.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"

namespace derail::checks {
namespace {

std::string why_not_reached(const Fault& fault, const Job& job, const History& history) {
  const auto steps = history.all<StepReported>();
  const auto starts = history.all<TaskStarted>();
  if (fault.when.attempt && std::none_of(starts.begin(), starts.end(), [&](const auto& start) {
        return start->who.number == fault.when.attempt;
      })) {
    return fmt::format("there was no attempt {}", *fault.when.attempt);
  }
  if (fault.when.step && steps.empty()) {
    return job.progress ? "no line of output gave `progress` a (?P<step>...)"
                        : "the job reports no steps; give it a `progress` pattern";
  }
  if (fault.when.step) return fmt::format("the last step reported was {}", steps.back()->step);
  if (fault.when.epoch && history.all<EpochReported>().empty())
    return "the job reports no epochs; `progress` needs a (?P<epoch>...)";
  if (fault.when.point) return "the target did not get to that point; points come from the worker library";
  return fault.when.output ? "no line matched while the target ran" : "the target had ended by then";
}

// Nothing if the fault took place.
std::optional<std::string> why_missed(size_t index, const Scenario& scenario, const History& history,
                                      const Endings& endings) {
  std::optional<std::string> reason;
  for (const auto misfire : history.all<FaultMisfired>()) {
    if (misfire->fault == static_cast<int>(index)) reason = misfire->reason;
  }
  for (const auto fired : history.all<FaultFired>()) {
    if (fired->fault != static_cast<int>(index)) continue;
    if (endings.has_landed(fired)) return std::nullopt;
    reason = fmt::format("{} was ending by itself just then, or shrugged it off", fired->who.task);
  }
  return reason ? *reason : why_not_reached(scenario.job.faults[index], scenario.job, history);
}

void warn_of_partial_firing(size_t index, const Evidence& evidence, Judgement& judgement) {
  const Fault& fault = evidence.scenario.job.faults[index];
  int64_t hits = 0;
  for (const auto fired : evidence.history.all<FaultFired>()) {
    if (fired->fault != static_cast<int>(index)) continue;
    if (fired->effect == Effect::damage) return;
    ++hits;
  }
  const auto& tasks = evidence.history.tasks();
  const int64_t targets = std::count_if(
      tasks.begin(), tasks.end(), [&](const TaskInfo& task) { return is_named_by(task, fault.target); });
  const int64_t wanted = targets * (fault.times == Fault::always ? 1 : fault.times);
  if (hits < wanted)
    judgement.warn("not-checked",
                   fmt::format("{} struck {} instead of {}", describe(fault), counted(hits, "time"), wanted));
}

}  // namespace

bool have_all_faults_landed(const Scenario& scenario, const History& history, const Endings& endings) {
  for (size_t index = 0; index < scenario.job.faults.size(); ++index) {
    if (why_missed(index, scenario, history, endings)) return false;
  }
  return true;
}

void faults_fired(const Evidence& evidence, Judgement& judgement) {
  const std::vector<Fault>& faults = evidence.scenario.job.faults;
  if (evidence.history.outcome() == Outcome::interrupted) return;
  for (size_t index = 0; index < faults.size(); ++index) {
    if (const auto reason = why_missed(index, evidence.scenario, evidence.history, evidence.endings)) {
      judgement.doubt("fault-not-fired",
                      fmt::format("{} did not take place: {}", describe(faults[index]), *reason));
    } else {
      judgement.confirm("injected " + describe(faults[index]));
      warn_of_partial_firing(index, evidence, judgement);
    }
  }
}

void nothing_left(const Evidence& evidence, Judgement& judgement) {
  constexpr size_t most_named = 5;
  const auto leaks = evidence.history.all<Leaked>();
  if (leaks.empty()) return judgement.confirm("nothing was left behind");
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(leaks.size(), most_named); ++index) {
    const Leaked& leak = *leaks[index];
    names.push_back(leak.who.task.empty() ? leak.what : fmt::format("{} of {}", leak.what, leak.who.task));
  }
  if (leaks.size() > most_named) names.push_back(fmt::format("{} more", leaks.size() - most_named));
  judgement.fail("leak",
                 fmt::format("the job ended and left behind: {}. derail has removed that", join(names)));
}

void limitations(const Evidence& evidence, Judgement& judgement) {
  for (const auto limitation : evidence.history.all<Limitation>()) {
    judgement.findings.push_back({"not-checked",
                                  limitation->spoils_verdict ? Severity::inconclusive : Severity::warning,
                                  limitation->text});
  }
}

}  // namespace derail::checks
