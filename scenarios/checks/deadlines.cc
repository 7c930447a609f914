// Whether the job noticed a fault, and got over it, soon enough.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/folded_steps.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {

void peers_exit_in_time(const Evidence& evidence, Judgement& judgement) {
  const std::optional<Duration> limit = evidence.scenario.expect.peers_exit_within;
  if (!limit || !evidence.went_as_planned) return;
  const AttemptRecord* first = nullptr;
  Duration since{};
  bool is_cut_off = false;  // Then that task has to notice it too.
  const auto consider = [&](const AttemptRecord& ending, Duration time, bool is_partition = false) {
    if (first != nullptr && since <= time) return;
    first = &ending;
    since = time;
    is_cut_off = is_partition;
  };
  for (const AttemptRecord& ending : evidence.exits.all()) {
    if (ending.exit && (ending.has_failed() || ending.cause == Cause::injected) &&
        ending.cause != Cause::stopped)
      consider(ending, ending.exit->time);
    for (const auto& fault : ending.faults) {
      if (fault->effect == Effect::stall && fault->inescapable) consider(ending, fault.time);
      const auto healed = ending.healed.find(fault->fault);
      if (fault->effect == Effect::severance && ending.felt.contains(fault->fault) &&
          (healed == ending.healed.end() || healed->second > fault.time + *limit))
        consider(ending, fault.time, true);
    }
  }
  if (first == nullptr)
    return judgement.fail(FindingKind::expectation,
                          "peers were expected to exit after a task's death, and no task died");
  bool has_peers = false;
  for (const AttemptRecord& peer : evidence.exits.all()) {
    if ((&peer == first && !is_cut_off) || peer.task->service || peer.task->is_later ||
        peer.who.number != first->who.number)
      continue;
    has_peers = true;
    if (peer.exit && peer.cause != Cause::stopped && (*peer.exit)->ending_since <= since + *limit) continue;
    return judgement.fail(
        FindingKind::expectation,
        fmt::format("{} did not exit by itself within {} of losing {}", peer.who.task,
                    format_duration(*limit), &peer == first ? "its peers" : first->who.task));
  }
  if (!has_peers)
    return judgement.doubt(FindingKind::not_checked,
                           "`peers_exit_within` was not checked: there are no peers, services apart");
  judgement.confirm(fmt::format("the peers of {} exited by themselves within {}", first->who.task,
                                format_duration(*limit)));
}

void recovered_in_time(const Evidence& evidence, Judgement& judgement) {
  const std::optional<Duration> limit = evidence.scenario.expect.recovered_within;
  if (!limit || !evidence.went_as_planned) return;
  const auto steps = outer_steps(evidence.history);
  const auto faults = evidence.history.all<FaultFired>();
  if (faults.empty())
    return judgement.doubt(FindingKind::not_checked,
                           "`recovered_within` was not checked: there was no fault");
  const bool completed = evidence.history.outcome() == Outcome::completed;
  Duration longest{};
  for (const auto fault : faults) {
    const AttemptRecord* victim = evidence.exits.find(fault->who);
    Duration from = fault.time;
    if (victim != nullptr && victim->healed.contains(fault->fault)) from = victim->healed.at(fault->fault);
    if (victim != nullptr && victim->replaced) from = victim->replaced->time;
    // The first step after it, by the victim if that reports any. A job that is done has recovered too.
    const auto step = find_step(evidence.history, [&](Timed<StepReported> report) {
      return report.time > from &&
             (victim == nullptr || victim->steps.empty() || report->who.task == victim->who.task);
    });
    if (!step && !completed)
      return judgement.fail(FindingKind::expectation, "the job did not recover from the " + fault->kind);
    const Duration took = (step ? *step : evidence.history.all<JobEnded>().back().time) - fault.time;
    if (took > *limit && steps.empty())
      return judgement.doubt(FindingKind::not_checked,
                             "`recovered_within` was not checked: the job reports no steps");
    longest = std::max(longest, took);
  }
  const std::string fact = fmt::format("training went on {} after the fault", format_duration(longest));
  longest <= *limit ? judgement.confirm(fact)
                    : judgement.fail(FindingKind::expectation,
                                     fmt::format("{}, and {} is allowed", fact, format_duration(*limit)));
}

}  // namespace derail::checks
