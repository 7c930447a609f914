// Whether the job went on from where it had been, and soon enough.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/resumes.h"

namespace derail::checks {
namespace {

std::string describe(const Resume& resume) {
  const std::string start = resume.from_scratch ? "started again from the beginning"
                                                : fmt::format("resumed from step {}", resume.from);
  return fmt::format("{} after reaching step {}", start, resume.reached);
}

// Nothing if all is well. The ranks of a job mostly get the same finding, so it names none of them.
std::optional<Finding> judge_resume(const Evidence& evidence, const Resume& resume) {
  const Expectations& expect = evidence.scenario.expect;
  const auto finding = [&](const char* kind, Severity severity, const std::string& rest) {
    return Finding{kind, severity, fmt::format("the job {}{}", describe(resume), rest)};
  };
  if (!expect.resumed_at.empty()) {
    const int64_t wanted = expect.resumed_at[std::min(resume.ordinal, expect.resumed_at.size() - 1)];
    if (resume.from == wanted && !expect.max_lost_steps) return std::nullopt;
    if (resume.from != wanted) {
      return finding(resume.from < wanted ? "lost-progress" : "expectation", Severity::error,
                     fmt::format(", and should have resumed from step {}", wanted));
    }
  }
  if (resume.after_last_step) return std::nullopt;
  if (expect.max_lost_steps && resume.reached - resume.from > *expect.max_lost_steps) {
    return finding("lost-progress", Severity::error,
                   fmt::format(", which loses more than {}", counted(*expect.max_lost_steps, "step")));
  }
  const SaveEvidence save =
      skipped_save(evidence.history, evidence.runs.baseline ? &*evidence.runs.baseline : nullptr, resume);
  if (save.strength == SaveEvidence::Strength::certain) {
    return finding("lost-progress", Severity::error,
                   fmt::format(", although it had completed a save at step {} or later", save.step));
  }
  if (save.strength == SaveEvidence::Strength::likely && !expect.max_lost_steps) {
    return finding("not-checked", Severity::inconclusive,
                   ", and derail cannot tell whether its save was complete by then; aim the fault a few "
                   "steps later, or set `resumed_at`");
  }
  if (resume.from_scratch && expect.same_as_baseline)
    return finding("not-checked", Severity::warning, ", so no restore was tested");
  return std::nullopt;
}

}  // namespace

void resumed_in_place(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  const Resumes resumes = find_resumes(evidence.history);
  const bool is_asked_for = evidence.went_as_planned && (!expect.resumed_at.empty() || expect.max_lost_steps);
  const bool was_restarted = !evidence.history.all<Restarted>().empty();
  const bool has_steps = !evidence.history.all<StepReported>().empty();
  if (!resumes.steps_are_usable || (!has_steps && resumes.found.empty())) {
    const std::string message =
        fmt::format("where the job resumed was not checked: {}",
                    has_steps ? "its steps do not count upwards through the whole run"
                              : "it reports no steps, and training again from the start would end the same");
    if (is_asked_for) return judgement.doubt("not-checked", message);
    if (was_restarted && expect.same_as_baseline) judgement.warn("not-checked", message);
    return;
  }

  std::set<std::string> said;
  size_t most_resumes = 0;
  for (const Resume& resume : resumes.found) {
    most_resumes = std::max(most_resumes, resume.ordinal + 1);
    const std::optional<Finding> finding = judge_resume(evidence, resume);
    // Ranks differ by a step in how far they had come.
    if (!said.insert(fmt::format("{} {} {}", resume.ordinal, resume.from, finding ? finding->kind : ""))
             .second)
      continue;
    finding ? judgement.findings.push_back(*finding) : judgement.confirm(describe(resume));
  }
  if (!is_asked_for || evidence.history.outcome() != expect.outcome) return;
  if (most_resumes == 0 && !expect.resumed_at.empty()) {
    was_restarted
        ? judgement.doubt("not-checked",
                          "where the job resumed was not checked: it reported no step after its restart")
        : judgement.fail("lost-progress", "the job was expected to resume, and never did");
  } else if (expect.resumed_at.size() > 1 && most_resumes != expect.resumed_at.size()) {
    judgement.fail("expectation", fmt::format("the job resumed {}, and `resumed_at` lists {}",
                                              counted(static_cast<int64_t>(most_resumes), "time"),
                                              expect.resumed_at.size()));
  }
}

void peers_exit_in_time(const Evidence& evidence, Judgement& judgement) {
  const std::optional<Duration> limit = evidence.scenario.expect.peers_exit_within;
  if (!limit || !evidence.went_as_planned) return;
  const Ending* first = nullptr;
  Duration since{};
  const auto consider = [&](const Ending& ending, Duration time) {
    if (first != nullptr && since <= time) return;
    first = &ending;
    since = time;
  };
  for (const Ending& ending : evidence.endings.all()) {
    if (ending.exit && (ending.has_failed() || ending.cause == Cause::injected) &&
        ending.cause != Cause::stopped)
      consider(ending, ending.exit->time);
    for (const auto& fault : ending.faults) {
      if (fault->effect == Effect::stall && fault->inescapable) consider(ending, fault.time);
    }
  }
  if (first == nullptr)
    return judgement.fail("expectation",
                          "peers were expected to exit after a task's death, and no task died");
  for (const Ending& peer : evidence.endings.all()) {
    if (&peer == first || peer.task->service || peer.who.number != first->who.number) continue;
    if (peer.exit && peer.cause != Cause::stopped && (*peer.exit)->ending_since <= since + *limit) continue;
    return judgement.fail("expectation",
                          fmt::format("{} did not exit by itself within {} of losing {}", peer.who.task,
                                      format_duration(*limit), first->who.task));
  }
  judgement.confirm(fmt::format("the peers of {} exited by themselves within {}", first->who.task,
                                format_duration(*limit)));
}

void recovered_in_time(const Evidence& evidence, Judgement& judgement) {
  const std::optional<Duration> limit = evidence.scenario.expect.recovered_within;
  if (!limit || !evidence.went_as_planned) return;
  const auto steps = evidence.history.all<StepReported>();
  const auto faults = evidence.history.all<FaultFired>();
  if (faults.empty())
    return judgement.doubt("not-checked", "`recovered_within` was not checked: there was no fault");
  const bool completed = evidence.history.outcome() == Outcome::completed;
  Duration longest{};
  for (const auto fault : faults) {
    const Ending* victim = evidence.endings.find(fault->who);
    if (victim == nullptr) continue;
    Duration from = fault.time;
    if (victim->healed.contains(fault->fault)) from = victim->healed.at(fault->fault);
    if (victim->replaced) from = victim->replaced->time;
    // The first step after it, by the victim if that reports any. A job that is done has recovered too.
    const auto step = std::find_if(steps.begin(), steps.end(), [&](const auto& report) {
      return report.time > from && (victim->steps.empty() || report->who.task == victim->who.task);
    });
    if (step == steps.end() && !completed)
      return judgement.fail("expectation", "the job did not recover from the " + fault->kind);
    const Duration took =
        (step != steps.end() ? step->time : evidence.history.all<JobEnded>().back().time) - fault.time;
    if (took > *limit && steps.empty())
      return judgement.doubt("not-checked", "`recovered_within` was not checked: the job reports no steps");
    longest = std::max(longest, took);
  }
  const std::string fact = fmt::format("training went on {} after the fault", format_duration(longest));
  longest <= *limit
      ? judgement.confirm(fact)
      : judgement.fail("expectation", fmt::format("{}, and {} is allowed", fact, format_duration(*limit)));
}

}  // namespace derail::checks
