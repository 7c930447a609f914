// Findings that give way to another, which explains them.
#include <algorithm>
#include <cstring>
#include <map>

#include <fmt/core.h>

#include "derail/scenarios/checks/check.h"
#include "derail/scenarios/checks/swallowed_errors.h"

namespace derail::checks {
namespace {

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

// Of each property, the last call that has met it in the last attempt in which any has.
void name_storage_properties(const Evidence& evidence, Judgement& judgement) {
  const auto all = evidence.history.all<StorageDiffered>();
  std::map<std::string, std::string> calls;
  for (const auto one : all) {
    if (one->who.number == all.back()->who.number) calls[one->property] = one->call;
  }
  for (Finding& finding : judgement.findings) {
    for (const auto& [property, call] : calls) {
      if (finding.severity == Severity::error)
        finding.message += fmt::format(". On {} storage {}, and {} has met that",
                                       evidence.scenario.job.storage.kind, property, call);
    }
  }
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
  name_storage_properties(evidence, judgement);
}

}  // namespace derail::checks
