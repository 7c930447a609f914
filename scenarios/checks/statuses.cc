// Whether the status with which an attempt ends would have a scheduler start the job again.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

// What shows that the attempt had work left, if anything does.
std::optional<std::string> unfinished_work(const Evidence& evidence, const AttemptRecord& ending,
                                           Duration ended) {
  const RunAnalysis& analysis = evidence.analysis;
  const SaveLayout& layout = *analysis.layout;
  const size_t end = analysis.end_of_attempt_at(ended);
  const std::optional<int64_t> reached = analysis.steps.at(end);
  const std::vector<int64_t> later = analysis.steps.between(end, SIZE_MAX);
  const int64_t last = std::max(layout.stride > 0 ? layout.last_step.value_or(0) : 0,
                                later.empty() ? 0 : std::ranges::max(later));
  if (reached && *reached + std::max<int64_t>(layout.stride, 1) <= last)
    return fmt::format("after step {} of {}", *reached, last);
  if (!reached && ending.who.number == 0 && last > 0) return "before its first step";
  const auto saves = std::ranges::count_if(
      analysis.saves.all, [](const ObservedSave& save) { return save.attempt == 0 && save.has_data; });
  if (ending.who.number == 0 && evidence.runs.baseline && layout.is_regular != false &&
      saves < layout.saves && !reached)
    return fmt::format("after {} of {}", saves, counted(layout.saves, "save"));
  for (const auto seen : evidence.history.all<FilesSeen>()) {
    if (seen.time < ended || seen->moment == FilesSeen::Moment::fault) continue;
    for (const std::string& output : final_outputs(evidence.scenario.job)) {
      if (!contains(seen->present, output)) return "without having written " + output;
    }
    break;
  }
  return std::nullopt;
}

bool has_a_failed_peer(const Evidence& evidence, const AttemptRecord& ending) {
  return std::ranges::any_of(evidence.exits.all(), [&](const AttemptRecord& peer) {
    return peer.who.number == ending.who.number && peer.has_failed() && !peer.stop_requested;
  });
}

bool has_asked_for_a_requeue(const Evidence& evidence, const AttemptRecord& ending, bool of_another_job) {
  return std::ranges::any_of(evidence.history.all<RequeueRequested>(), [&](const auto& one) {
    return one->who.number == ending.who.number && one->is_another_job == of_another_job;
  });
}

std::string cause_of(const FaultFired& fault) {
  if (type_of(fault.kind) == FaultType::raise) return "the exception " + fault.detail;
  if (fault.effect == Effect::notice)
    return contains(warning_signals(), fault.signal) ? signal_name(fault.signal) : fault.kind;
  return fault.rank ? fmt::format("the death of rank {}", *fault.rank) : "the death of its " + fault.process;
}

// True if it has added a finding.
bool judge_success(const Evidence& evidence, const AttemptRecord& ending, const Timed<TaskExited>& exit,
                   const FaultFired& fault, Judgement& judgement) {
  const Job& job = evidence.scenario.job;
  const std::optional<std::string> work = unfinished_work(evidence, ending, exit.time);
  if (!work || has_a_failed_peer(evidence, ending)) return false;
  const bool is_final = (job.deployment || fault.effect == Effect::fatal) && job.relaunch != true;
  const bool is_under_slurm = job.deployment && job.runs_under(Scheduler::slurm);
  const char* advice = is_under_slurm && !job.deployment->may_requeue
                           ? "and --no-requeue forbids a requeue, so Slurm takes it for finished"
                       : is_under_slurm ? "and without `scontrol requeue`, so Slurm takes it for finished"
                       : job.deployment ? "so Kubernetes takes it for finished"
                                        : "so a scheduler would not start it again";
  Severity severity = is_final ? Severity::error : Severity::warning;
  if (is_final && has_asked_for_a_requeue(evidence, ending, true)) {
    severity = Severity::inconclusive;
    advice =
        "and submitted another script, or other arguments. If that goes on with the training, set `relaunch: "
        "true`";
  }
  judgement.findings.push_back(
      {FindingKind::early_success, severity,
       fmt::format("after {}, {} exited with 0 {}, {}", cause_of(fault), ending.who.task, *work, advice)});
  judgement.findings.back().subjects = {cause_of(fault)};
  return true;
}

bool judge_failure(const Evidence& evidence, const AttemptRecord& ending, const Timed<TaskExited>& exit,
                   const FaultFired& fault, Judgement& judgement) {
  const ExitStatus& status = exit->status;
  // A job that takes no notice of the warning is killed, unless it is as short as a test.
  const int signal = fault.is_ignored ? SIGKILL : status.signal;
  const int code = signal != 0 ? 128 + signal : status.code;
  const auto is_final = [&](const std::pair<int, int>& range) {
    return code >= range.first && code <= range.second;
  };
  const std::optional<Deployment>& deployment = evidence.scenario.job.deployment;
  if (!deployment || type_of(fault.kind) != FaultType::preempt) return false;
  if (std::ranges::none_of(deployment->final_exit_codes, is_final)) {
    if (deployment->scheduler != Scheduler::slurm || !ending.has_failed() ||
        evidence.scenario.job.relaunch == true)
      return false;
    judgement.warn(
        FindingKind::bad_exit,
        fmt::format("after {}, the job ended with an error and asked for no requeue. Slurm does not "
                    "start it again at its time limit, so the verdict assumes that you do",
                    cause_of(fault)));
    return true;
  }
  judgement.fail(
      FindingKind::bad_exit,
      fmt::format("{} with code {}, and the deployment does not start it again after that",
                  fault.is_ignored ? fmt::format("{} takes no notice of {}, so a preemption ends it",
                                                 ending.who.task, cause_of(fault))
                                   : fmt::format("after {}, {} ended", cause_of(fault), ending.who.task),
                  code));
  return true;
}

}  // namespace

void exit_statuses(const Evidence& evidence, Judgement& judgement) {
  if (evidence.scenario.expect.outcome != Outcome::completed) return;
  for (const AttemptRecord& ending : evidence.exits.all()) {
    if (!ending.exit || ending.stop_requested || ending.task->service ||
        has_asked_for_a_requeue(evidence, ending, false))
      continue;
    const auto fault = std::find_if(ending.faults.rbegin(), ending.faults.rend(), [&](const auto& one) {
      if (one->is_ignored) return type_of(one->kind) == FaultType::preempt;
      return (one->effect == Effect::notice || (one->effect == Effect::fatal && one->is_on_a_part())) &&
             evidence.exits.has_landed(one);
    });
    if (fault == ending.faults.rend() || type_of((*fault)->kind) == FaultType::exit) continue;
    if ((ending.has_failed() || (*fault)->is_ignored ? judge_failure : judge_success)(
            evidence, ending, *ending.exit, **fault, judgement))
      return;
  }
}

}  // namespace derail::checks
