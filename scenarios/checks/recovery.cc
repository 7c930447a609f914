// Whether the job went on from where it had been.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/resumes.h"

namespace derail::checks {
namespace {

std::string describe(const Resume& resume) {
  const std::string range =
      resume.from_at_least < resume.from ? fmt::format("between steps {} and", resume.from_at_least) : "step";
  const std::string start = resume.from_scratch ? "started again from the beginning"
                                                : fmt::format("resumed from {} {}", range, resume.from);
  return fmt::format("{} after reaching step {}", start, resume.reached);
}

bool shows_a_save(const History& history) {
  return !history.all<Saved>().empty() || !history.all<CheckpointsWritten>().empty();
}

// Nothing if all is well.
std::optional<Finding> judge_resume(const Evidence& evidence, const History& history, const Resume& resume,
                                    bool is_last) {
  const Expectations& expect = evidence.scenario.expect;
  const History* baseline = evidence.runs.baseline ? &*evidence.runs.baseline : nullptr;
  const auto finding = [&](const char* kind, Severity severity, const std::string& rest) {
    return Finding{kind, severity, fmt::format("{} {}{}", resume.who.task, describe(resume), rest)};
  };
  if (!expect.resumed_at.empty()) {
    const int64_t wanted = expect.resumed_at[std::min(resume.ordinal, expect.resumed_at.size() - 1)];
    if (wanted < resume.from_at_least || wanted > resume.from) {
      return finding(resume.from < wanted ? "lost-progress" : "expectation", Severity::error,
                     fmt::format(", and should have resumed from step {}", wanted));
    }
    if (!expect.max_lost_steps) return std::nullopt;
  }
  std::optional<Finding> untested;
  if (resume.from_scratch) untested = finding("not-checked", Severity::warning, ", so no restore was tested");
  if (resume.after_last_step) return untested;
  if (expect.max_lost_steps && resume.reached - resume.from > *expect.max_lost_steps) {
    return finding("lost-progress", Severity::error,
                   fmt::format(", which loses more than {}", counted(*expect.max_lost_steps, "step")));
  }
  if (is_last && resume.from < expect.resumed_at_least) {
    return finding(
        "lost-progress", Severity::error,
        fmt::format(", and should have resumed from step {} or later", expect.resumed_at_least.value_or(0)));
  }
  // Only what the job has announced is better evidence than that.
  if (expect.resumed_at_least && history.all<Saved>().empty()) return std::nullopt;
  const SaveEvidence save = skipped_save(history, baseline, resume);
  if (save.strength == SaveEvidence::Strength::certain) {
    return finding("lost-progress", Severity::error,
                   fmt::format(", although it had completed a save at step {} or later", save.step));
  }
  if (expect.max_lost_steps || expect.resumed_at_least) return untested;
  if (save.strength == SaveEvidence::Strength::likely) {
    return finding("not-checked", Severity::inconclusive,
                   ", and derail cannot tell whether its save was complete by then; aim the fault a few "
                   "steps later, or set `resumed_at`");
  }
  const bool names_checkpoints = !evidence.scenario.job.checkpoints.empty();
  if (resume.from_scratch && names_checkpoints && history.outcome() == Outcome::completed &&
      !shows_a_save(history) && (baseline == nullptr || !shows_a_save(*baseline))) {
    return finding("not-checked", Severity::inconclusive,
                   ", and no save was ever seen under `checkpoints`; is that the right path?");
  }
  return names_checkpoints || expect.same_as_baseline ? untested : std::nullopt;
}

bool is_asked_for(const Evidence& evidence) {
  return evidence.went_as_planned &&
         (!evidence.scenario.expect.resumed_at.empty() || evidence.scenario.expect.max_lost_steps ||
          evidence.scenario.expect.resumed_at_least > 0);
}

// Without steps, all that shows of a resume is whether the job looked at a checkpoint.
void judge_by_reads(const Evidence& evidence, Judgement& judgement) {
  const auto restarts = evidence.history.all<Restarted>();
  const auto reads = evidence.history.all<CheckpointRead>();
  if (!is_asked_for(evidence)) return;
  if (restarts.empty() || reads.empty() || reads.back().time < restarts.back().time) {
    if (!evidence.history.all<JobEnded>().back()->watched_shared_memory ||
        evidence.scenario.job.checkpoints.empty())
      return judgement.doubt("not-checked", "`resumed_at_least` needs steps, or `checkpoints` and tracing");
    return judgement.fail("lost-progress", "the job was started again, and opened no checkpoint");
  }
  evidence.scenario.expect.resumed_at_least > 1
      ? judgement.doubt("not-checked", "the job opened a checkpoint, and reports no step that says which")
      : judgement.confirm("the restarted job opened " + reads.back()->file);
}

void judge_without_steps(const Evidence& evidence, bool has_steps, Judgement& judgement) {
  if (evidence.scenario.expect.resumed_at_least) return judge_by_reads(evidence, judgement);
  const Job& job = evidence.scenario.job;
  const bool was_restarted = !evidence.history.all<Restarted>().empty();
  const bool pattern_is_wrong =
      !has_steps && job.progress && job.progress->find("<step>") != std::string::npos;
  const std::string message = fmt::format(
      "where the job resumed was not checked: {}",
      has_steps          ? "its steps start again by themselves, and `progress` gives no epoch"
      : pattern_is_wrong ? "no line matched `progress`"
                         : "it reports no steps, and training again from the start would end the same");
  if (is_asked_for(evidence) || (was_restarted && pattern_is_wrong))
    return judgement.doubt("not-checked", message);
  if (was_restarted && evidence.scenario.expect.same_as_baseline) judgement.warn("not-checked", message);
}

// The job reports steps, and none of them shows a resume.
void judge_without_resumes(const Evidence& evidence, Judgement& judgement) {
  const auto restarts = evidence.history.all<Restarted>();
  const auto faults = evidence.history.all<FaultFired>();
  const auto steps = evidence.history.all<StepReported>();
  const Expectations& expect = evidence.scenario.expect;
  if (expect.resumed_at_least == 0) return;
  if (restarts.empty() && is_asked_for(evidence) && (!expect.resumed_at.empty() || expect.resumed_at_least)) {
    return judgement.fail("lost-progress", "the job was expected to resume, and never did");
  }
  if (restarts.empty() || faults.empty() || evidence.history.outcome() != Outcome::completed) return;
  // Only the baseline can tell that there was nothing left to do.
  const auto clean_steps = evidence.runs.baseline ? evidence.runs.baseline->all<StepReported>()
                                                  : std::vector<Timed<StepReported>>();
  const bool struck_at_the_end = !clean_steps.empty() && faults.back()->step == clean_steps.back()->step;
  const bool went_on = steps.back().time > restarts.back().time;
  const std::string message =
      went_on ? "no restore was seen: what was restarted had reported no step before, or reports none"
              : "no restore was seen: the job reported no step after its restart";
  (went_on || struck_at_the_end) && !is_asked_for(evidence) ? judgement.warn("not-checked", message)
                                                            : judgement.doubt("not-checked", message);
}

}  // namespace

void resumed_in_place(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  const auto renumbered =
      counts_per_epoch(evidence.history) ? std::optional(with_running_steps(evidence.history)) : std::nullopt;
  const History& history = renumbered ? *renumbered : evidence.history;
  const Resumes resumes = find_resumes(history);
  const bool has_steps = !history.all<StepReported>().empty();
  if (!resumes.steps_are_usable || (!has_steps && resumes.found.empty()))
    return judge_without_steps(evidence, has_steps, judgement);
  if (resumes.found.empty()) return judge_without_resumes(evidence, judgement);

  std::set<std::string> said;
  std::map<size_t, int64_t> first_from;
  for (const Resume& resume : resumes.found) {
    const bool is_unlike_others =
        first_from.emplace(resume.ordinal, resume.from).first->second != resume.from;
    const std::optional<Finding> finding =
        judge_resume(evidence, history, resume, resume.ordinal == resumes.found.back().ordinal);
    // The ranks of a job mostly do the same, give or take a step in how far they had come.
    if (!said.insert(fmt::format("{} {} {}", resume.ordinal, resume.from, finding ? finding->kind : ""))
             .second)
      continue;
    finding ? judgement.findings.push_back(*finding)
            : judgement.confirm((is_unlike_others ? resume.who.task + " " : "") + describe(resume));
  }
  if (is_asked_for(evidence) && history.outcome() == expect.outcome && expect.resumed_at.size() > 1 &&
      first_from.size() != expect.resumed_at.size()) {
    judgement.fail("expectation",
                   fmt::format("the job resumed {}, and `resumed_at` lists {}",
                               counted(std::ssize(first_from), "time"), expect.resumed_at.size()));
  }
}

// The supervisor falls back on `command` when it knows of no save. Whether there was none shows only later.
void fallbacks(const Evidence& evidence, Judgement& judgement) {
  const History& history = evidence.history;
  for (const auto restart : history.all<Restarted>()) {
    if (!restart->without_resuming) continue;
    for (const Resume& resume : find_resumes(history).found) {
      if (resume.who.number != restart->ended.at(0).number + 1 || resume.from_scratch) continue;
      return judgement.fail(
          "resume-failed",
          "`resume_command` failed although there was a checkpoint: `command` then " + describe(resume));
    }
    if (evidence.scenario.job.checkpoints.empty() && history.all<Saved>().empty()) {
      return judgement.doubt("not-checked",
                             "`resume_command` failed, and without `checkpoints` derail cannot tell whether "
                             "there was a save to resume from");
    }
  }
}

}  // namespace derail::checks
