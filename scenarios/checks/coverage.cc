// Whether the run put the job to the test that the scenario describes.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/folded_steps.h"
#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

std::string why_not_reached(const Fault& fault, const Job& job, const History& history) {
  const auto steps = outer_steps(history);
  const auto starts = history.all<TaskStarted>();
  if (fault.when.attempt && std::ranges::none_of(starts, [&](const auto& start) {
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
  if (fault.when.file)
    return history.all<JobEnded>().back()->watched_shared_memory ? "the job made no such call"
                                                                 : "watching files needs tracing";
  if (fault.when.line) return "no Python 3.9 or later that derail could enter ran that line so often";
  if (fault.process == ProcessChoice::loader) return "the target had no loader's worker from then on";
  if (fault.when.point) return "the target did not get to that point; points come from the worker library";
  return fault.when.output ? "no line matched while the target ran" : "the target had ended by then";
}

// Nothing if the fault took place.
std::optional<std::string> why_missed(size_t index, const Scenario& scenario, const History& history,
                                      const ExitAttribution& exits) {
  std::optional<std::string> reason;
  for (const auto misfire : history.all<FaultMisfired>()) {
    if (misfire->fault == static_cast<int>(index)) reason = misfire->reason;
  }
  for (const auto fired : history.all<FaultFired>()) {
    if (fired->fault != static_cast<int>(index)) continue;
    if (exits.has_landed(fired)) return std::nullopt;
    if (type_of(fired->kind) == FaultType::raise) {
      reason = reason.value_or("the job ran no further line of its own code");
      continue;
    }
    reason =
        is_network_fault(scenario.job.faults[index])
            ? "no traffic that it applies to passed between the tasks' addresses while it lasted"
        : fired->effect > Effect::damage
            ? "no call or buffer that it applies to came after it"
            : fmt::format(
                  "{} was ending by itself just then (does it flush its output?), or trained on all the same",
                  fired->who.task);
  }
  return reason ? *reason : why_not_reached(scenario.job.faults[index], scenario.job, history);
}

void warn_of_partial_firing(size_t index, const Evidence& evidence, Judgement& judgement) {
  const Fault& fault = evidence.scenario.job.faults[index];
  int64_t hits = 0;
  for (const auto fired : evidence.history.all<FaultFired>()) {
    if (fired->fault != static_cast<int>(index)) continue;
    if (fired->effect == Effect::damage || kind_named(fault.kind).hits_every_task) return;
    ++hits;
  }
  const std::vector<TaskInfo> tasks = tasks_of(evidence.scenario.job);
  const int64_t targets =
      std::ranges::count_if(tasks, [&](const TaskInfo& task) { return is_named_by(task, fault.target); });
  const int64_t wanted = targets * (fault.times == Fault::always ? 1 : fault.times);
  if (hits < wanted)
    judgement.warn(FindingKind::not_checked,
                   fmt::format("{} fired {} instead of {}", describe(fault), counted(hits, "time"), wanted));
}

// Without a `path`, the file to corrupt is chosen by its time and name, which may miss the checkpoint.
void doubt_a_miss_of_the_saves(size_t index, const Evidence& evidence, Judgement& judgement) {
  const SaveLayout& layout = *evidence.analysis.layout;
  if (!evidence.scenario.job.faults[index].path.empty() || layout.members.empty()) return;
  for (const auto fired : evidence.history.all<FaultFired>()) {
    if (fired->fault != static_cast<int>(index) || fired->file.empty() ||
        layout.members.contains(layout.key_of(fired->file)))
      continue;
    const auto calls = evidence.history.all<FileCalled>();
    if (std::ranges::any_of(calls, [&](const auto& call) {
          return call->op == FileOp::read && call->path == fired->file && call.time >= fired.time;
        }))
      continue;
    return judgement.doubt(
        FindingKind::not_checked,
        fmt::format("`corrupt` damaged {}, which is no part of a save and was not read; give "
                    "it the checkpoint's `path`",
                    fired->file));
  }
}

}  // namespace

bool have_all_faults_landed(const Scenario& scenario, const History& history, const ExitAttribution& exits) {
  for (size_t index = 0; index < scenario.job.faults.size(); ++index) {
    if (why_missed(index, scenario, history, exits)) return false;
  }
  return true;
}

void faults_fired(const Evidence& evidence, Judgement& judgement) {
  const std::vector<Fault>& faults = evidence.scenario.job.faults;
  if (evidence.history.outcome() == Outcome::interrupted) return;
  const auto fired = evidence.history.all<FaultFired>();
  for (const auto added : evidence.history.all<FaultAdded>()) {
    const bool has_landed = std::ranges::any_of(
        fired, [&](const auto& one) { return one->fault == added->fault && evidence.exits.has_landed(one); });
    has_landed ? judgement.confirm("injected " + added->description)
               : judgement.doubt(FindingKind::fault_not_fired, added->description + " did not take place");
  }
  for (size_t index = 0; index < faults.size(); ++index) {
    if (const auto reason = why_missed(index, evidence.scenario, evidence.history, evidence.exits)) {
      judgement.doubt(FindingKind::fault_not_fired,
                      fmt::format("{} did not take place: {}", describe(faults[index]), *reason));
    } else {
      judgement.confirm("injected " + describe(faults[index]));
      warn_of_partial_firing(index, evidence, judgement);
      doubt_a_miss_of_the_saves(index, evidence, judgement);
    }
  }
}

void limitations(const Evidence& evidence, Judgement& judgement) {
  for (const auto limitation : evidence.history.all<Limitation>()) {
    judgement.findings.push_back({FindingKind::not_checked,
                                  limitation->spoils_verdict ? Severity::inconclusive : Severity::warning,
                                  limitation->text});
  }
}

}  // namespace derail::checks
