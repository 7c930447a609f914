// Findings that give way to another, which explains them.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/analysis/file_purpose.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

// Whether every task that was in the attempt at `time` exited with 0 of its own accord.
bool claimed_success(const ExitAttribution& exits, Duration time) {
  return std::ranges::all_of(exits.all(), [&](const AttemptRecord& ending) {
    if (ending.task->service || ending.started > time || (ending.replaced && ending.replaced->time < time))
      return true;
    return ending.exit && ending.exit->time <= time && !ending.has_failed() && !ending.stop_requested;
  });
}

std::vector<std::string> damage_to_outputs(const LeftUnwritten& left, const Evidence& evidence) {
  std::vector<std::string> damage = left.outputs;
  for (const std::string& file : left.among_outputs) {
    if (purpose_of(file, evidence.analysis, evidence.runs) != FilePurpose::temporary)
      damage.push_back(file + " is incomplete");
  }
  return damage;
}

std::vector<std::string> damage_to_checkpoints(const LeftUnwritten& left, const Evidence& evidence,
                                               Judgement& judgement) {
  std::vector<std::string> damage = left.checkpoints;
  for (const std::string& file : left.among_checkpoints) {
    const FilePurpose purpose = purpose_of(file, evidence.analysis, evidence.runs);
    if (purpose == FilePurpose::save) damage.push_back(file + " is incomplete");
    if (purpose == FilePurpose::unknown) {
      judgement.doubt(
          FindingKind::not_checked,
          fmt::format("the job exited with 0 and left {} incomplete, and nothing shows whether that is part "
                      "of a save; use `disk-full`, which starts the job again on what it left",
                      file));
    }
  }
  return damage;
}

// Its saves failed from the first on, and it trained to the end. The error may come up only then.
bool has_trained_without_a_save(const Evidence& evidence, const Timed<FaultFelt>& failed) {
  const RunAnalysis& analysis = evidence.analysis;
  const AttemptRecord* victim = evidence.exits.find(failed->who);
  const SaveLayout& layout = *analysis.layout;
  if (victim == nullptr || failed->who.number > 0 || !evidence.runs.baseline || layout.saves < 3 ||
      !layout.are_all_whole ||
      std::ranges::none_of(victim->faults,
                           [](const auto& fault) {
                             return type_of(fault->kind) == FaultType::io_error && fault->is_lasting;
                           }) ||
      std::ranges::any_of(analysis.saves.all, [&](const ObservedSave& save) {
        return save.attempt == 0 && save.has_data && is_whole(save, layout);
      }))
    return false;
  const size_t end =
      std::ranges::find_if(evidence.history.events,
                           [](const Event& event) { return std::holds_alternative<Restarted>(event.data); }) -
      evidence.history.events.begin();
  const bool has_finished =
      victim->exit && !victim->has_failed() && !victim->stop_requested && !victim->replaced;
  return has_finished || (layout.last_step && layout.step_of_last_save < layout.last_step &&
                          analysis.steps.at(end) >= layout.last_step);
}

// The job's writes failed, and it claimed success all the same.
void report_swallowed_error(const Evidence& evidence, Judgement& judgement) {
  const auto restarts = evidence.history.all<Restarted>();
  const auto felt = evidence.history.all<FaultFelt>();
  const auto failed = std::ranges::find_if(felt, [](const auto& one) { return one->error != 0; });
  for (const auto left : evidence.history.all<LeftUnwritten>()) {
    if (failed == felt.end() || !claimed_success(evidence.exits, left.time)) continue;
    const bool was_started_again = !restarts.empty() && restarts.back().time >= left.time;
    std::vector<std::string> damage = damage_to_outputs(*left, evidence);
    const bool has_damaged_outputs = !damage.empty();
    const auto compared = evidence.history.all<Compared>();
    const auto is_right = [](const auto& output) { return output->likeness <= Likeness::close; };
    if (!was_started_again && !compared.empty() && std::ranges::all_of(compared, is_right)) damage.clear();
    // An incomplete checkpoint does no harm if the job knows to pass over it.
    if (!was_started_again) {
      const std::vector<std::string> more = damage_to_checkpoints(*left, evidence, judgement);
      damage.insert(damage.end(), more.begin(), more.end());
    }
    std::erase_if(judgement.findings, [&](const Finding& finding) {
      if (finding.kind == FindingKind::resume_failed) damage.push_back(finding.message);
      return finding.kind == FindingKind::resume_failed ||
             (finding.kind == FindingKind::diverged && !was_started_again && has_damaged_outputs);
    });
    if (damage.empty()) continue;
    return judgement.fail(FindingKind::swallowed_error,
                          fmt::format("the job exited with 0 although a {} had failed; {}", (*failed)->call,
                                      join(damage, "; ")));
  }
  if (failed != felt.end() && has_trained_without_a_save(evidence, *failed))
    judgement.fail(
        FindingKind::swallowed_error,
        fmt::format("the job trained to its end without a usable checkpoint, although a {} had failed",
                    (*failed)->call));
}

// In the words of the C library, which most programs pass on.
bool mentions_a_full_disk(const std::string& line) {
  return line.find(std::strerror(ENOSPC)) != std::string::npos ||
         line.find(std::strerror(EDQUOT)) != std::string::npos;
}

std::optional<Finding> outside_cause_in(const History& history) {
  const auto full_disk = [](const std::string& sign) {
    return Finding{
        .severity = Severity::inconclusive,
        .message = "a disk seems to be really full, so the job's failure may not be its own: " + sign,
        .reason = Reason::full_disk};
  };
  for (const auto limitation : history.all<Limitation>()) {
    if (limitation->cause == Limitation::Cause::full_disk) return full_disk(limitation->text);
    if (limitation->cause == Limitation::Cause::protected_file && history.outcome() != Outcome::completed)
      return Finding{.severity = Severity::inconclusive,
                     .message = "the job's failure may not be its own: " + limitation->text,
                     .reason = Reason::protected_file};
  }
  for (const auto fault : history.all<FaultFired>()) {
    if (fault->effect == Effect::refusal) return std::nullopt;  // Then the job's words may be derail's doing.
  }
  for (const auto exit : history.all<TaskExited>()) {
    const auto line = std::ranges::find_if(exit->last_lines, mentions_a_full_disk);
    if (!exit->status.succeeded() && line != exit->last_lines.end()) return full_disk(*line);
  }
  return std::nullopt;
}

// The machine, or derail's protection of the user's files, may have made the job fail.
void doubt_failures_with_outside_causes(const History& history, Judgement& judgement) {
  const auto cause = judgement.verdict() == Verdict::fail ? outside_cause_in(history) : std::nullopt;
  if (!cause) return;
  for (Finding& finding : judgement.findings)
    finding.severity = std::min(finding.severity, Severity::inconclusive);
  judgement.findings.insert(judgement.findings.begin(), *cause);
}

}  // namespace

void reconcile(const Evidence& evidence, Judgement& judgement) {
  report_swallowed_error(evidence, judgement);
  // A job that has stopped early and was not started again is bound to lack its results.
  if (judgement.fails_with(FindingKind::early_success) && evidence.history.all<Restarted>().empty())
    std::erase_if(judgement.findings,
                  [](const Finding& finding) { return finding.kind == FindingKind::diverged; });
  // Records follow from the state, so they are reported only while that is right.
  if (judgement.verdict() == Verdict::fail)
    std::erase_if(judgement.findings,
                  [](const Finding& finding) { return finding.kind == FindingKind::records_differ; });
  doubt_failures_with_outside_causes(evidence.history, judgement);
}

}  // namespace derail::checks
