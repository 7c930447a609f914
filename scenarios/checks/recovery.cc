// Whether the job went on from where it had been.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "derail/core/folded_steps.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/resumes.h"
#include "derail/scenarios/checks/check.h"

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

// What a job announces is exact. Its file calls come next, and a look at its folder at each step is the last
// resort.
bool is_judged_by_files(const Evidence& evidence) {
  return !evidence.analysis.restores.empty() && evidence.history.all<Saved>().empty();
}

bool has_exact_log(const Evidence& evidence) {
  return evidence.analysis.layout->stride > 0 && !evidence.analysis.layout->is_log_behind;
}

// The log tells a step only if it reports each.
std::string start_of(const Restore& restore, const Evidence& evidence) {
  if (restore.has_started_over)
    return fmt::format("{} started again from the beginning",
                       restore.read ? "read " + restore.files.back() + " and" : "opened no checkpoint and");
  const std::vector<int64_t> steps =
      evidence.analysis.steps.between(restore.event, evidence.history.events.size());
  if (!steps.empty() && evidence.analysis.layout->stride == 1 && stride_of(steps) <= 1)
    return fmt::format("resumed from step {}", steps[0] - 1);
  if (!restore.read) return "resumed";
  return restore.read->step ? fmt::format("resumed from step {}", *restore.read->step)
                            : "resumed from " + describe(*restore.read);
}

// Otherwise what it wrote last may be a temporary file.
bool has_left_by_itself(const RunAnalysis& analysis, int attempt) {
  const std::vector<AttemptRecord>& exits = analysis.exits.all();
  return std::ranges::all_of(exits, [&](const AttemptRecord& ending) {
    return ending.who.number != attempt || (ending.exit && (*ending.exit)->status.signal == 0 &&
                                            !ending.stop_requested && !(*ending.exit)->exception);
  });
}

// A file of the size of a checkpoint that the job wrote only after a signal, and then did not read.
std::optional<std::string> find_unread_last_save(const RunAnalysis& analysis) {
  const std::vector<Event>& events = analysis.history.events;
  const auto signal = std::ranges::find_if(events, [](const Event& event) {
    const auto* fault = std::get_if<FaultFired>(&event.data);
    return fault != nullptr && fault->effect == Effect::notice;
  });
  const FileTrace& files = analysis.files;
  const SaveLayout& layout = *analysis.layout;
  uint64_t usual = 0;
  for (const FileVersion& file : files.versions)
    usual = std::max(usual, layout.largest_files.contains(layout.key_of(file.name)) ? file.bytes : 0);
  for (int index = 0; usual > 0 && index < std::ssize(files.versions); ++index) {
    const FileVersion& file = files.versions[index];
    const auto reads_it = [&](const TracedCall& call) {
      return call.action == TracedCall::Action::read && call.versions == std::vector{index};
    };
    if (std::cmp_greater(file.first_event, signal - events.begin()) &&
        file.attempt + 1 == std::ssize(analysis.restores) && file.path == file.name &&
        2 * file.bytes > usual && !layout.keys.contains(layout.key_of(file.name)) &&
        !analysis.restores.back().is_after_training && std::ranges::none_of(files.calls, reads_it) &&
        has_left_by_itself(analysis, file.attempt))
      return file.name;
  }
  return std::nullopt;
}

void judge_restores(const Evidence& evidence, bool has_told_of_steps, Judgement& judgement) {
  if (const auto file = evidence.runs.baseline ? find_unread_last_save(evidence.analysis) : std::nullopt) {
    judgement.doubt(FindingKind::not_checked,
                    fmt::format("after the signal the job wrote {}, which is as large as a checkpoint, and "
                                "the resume did not read it. If that is a save, its progress is lost",
                                *file));
  }
  for (const Restore& restore : evidence.analysis.restores) {
    if (restore.result == Restore::Result::lost && restore.due) {
      if (judgement.fails_with(FindingKind::lost_progress)) return;
      return judgement.fail(
          FindingKind::lost_progress,
          fmt::format("the job {}, although it had completed {} ({})", start_of(restore, evidence),
                      describe(*restore.due), restore.due->file));
    }
    if (restore.result == Restore::Result::unproven && restore.due &&
        evidence.history.outcome() == Outcome::completed) {
      // Without a baseline, nobody has asked.
      return judgement.findings.push_back(
          {.kind = FindingKind::not_checked,
           .severity = evidence.runs.baseline ? Severity::inconclusive : Severity::warning,
           .message = fmt::format(
               "nothing shows whether the job went on from {}: {}. Have it print each step, or save "
               "at fixed steps and at least three times",
               describe(*restore.due),
               restore.read ? "it read " + restore.files.back() +
                                  ", and training again from the start would end the same"
                            : "it opened no checkpoint"),
           .reason = Reason::unproven_resume});
    }
    if (restore.result == Restore::Result::kept && restore.has_started_over &&
        evidence.scenario.expect.resumed_at.empty()) {
      judgement.warn(
          FindingKind::not_checked,
          fmt::format("the job started again from the beginning {}, so no restore was tested",
                      restore.is_after_training ? "once it had finished" : "with no save to go on from"));
    } else if (restore.result == Restore::Result::kept && restore.read && !has_told_of_steps) {
      judgement.confirm("the job " + start_of(restore, evidence));
    }
  }
}

// Nothing if all is well.
std::optional<Finding> judge_resume(const Evidence& evidence, const History& history, const Resume& resume,
                                    bool is_last) {
  const Expectations& expect = evidence.scenario.expect;
  const History* baseline = evidence.runs.baseline ? &*evidence.runs.baseline : nullptr;
  const auto finding = [&](FindingKind kind, Severity severity, const std::string& rest) {
    return Finding{kind, severity, fmt::format("{} {}{}", resume.who.task, describe(resume), rest)};
  };
  if (!expect.resumed_at.empty()) {
    const int64_t wanted = expect.resumed_at[std::min(resume.ordinal, expect.resumed_at.size() - 1)];
    if (wanted < resume.from_at_least || wanted > resume.from) {
      return finding(resume.from < wanted ? FindingKind::lost_progress : FindingKind::expectation,
                     Severity::error, fmt::format(", and should have resumed from step {}", wanted));
    }
  }
  std::optional<Finding> untested;
  if (resume.from_scratch && expect.resumed_at.empty())
    untested = finding(FindingKind::not_checked, Severity::warning, ", so no restore was tested");
  if (resume.after_last_step) return untested;
  if (expect.max_lost_steps && resume.reached - resume.from > *expect.max_lost_steps) {
    Finding over = finding(FindingKind::lost_progress, Severity::error,
                           fmt::format(", which loses more than the {} of `max_lost_steps`",
                                       counted(*expect.max_lost_steps, "step")));
    over.reason = Reason::over_the_limit;
    return over;
  }
  if (is_last && resume.from < expect.resumed_at_least) {
    return finding(
        FindingKind::lost_progress, Severity::error,
        fmt::format(", and should have resumed from step {} or later", expect.resumed_at_least.value_or(0)));
  }
  if (is_judged_by_files(evidence)) return std::nullopt;
  const SaveEvidence save = skipped_save(history, baseline, resume);
  if (save.strength == SaveEvidence::Strength::certain) {
    return finding(FindingKind::lost_progress, Severity::error,
                   fmt::format(", although it had completed a save at step {} or later", save.step));
  }
  if (expect.max_lost_steps || expect.resumed_at_least || !expect.resumed_at.empty()) return untested;
  if (save.strength == SaveEvidence::Strength::likely) {
    return finding(FindingKind::not_checked, Severity::inconclusive,
                   ", and derail cannot tell whether its save was complete by then; aim the fault a few "
                   "steps later, or set `resumed_at`");
  }
  const bool names_checkpoints = !evidence.scenario.job.checkpoints.empty();
  if (resume.from_scratch && names_checkpoints && history.outcome() == Outcome::completed &&
      !shows_a_save(history) && (baseline == nullptr || !shows_a_save(*baseline))) {
    return finding(FindingKind::not_checked, Severity::inconclusive,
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
      return judgement.doubt(FindingKind::not_checked,
                             "`resumed_at_least` needs steps, or `checkpoints` and tracing");
    return judgement.fail(FindingKind::lost_progress, "the job was started again, and opened no checkpoint");
  }
  evidence.scenario.expect.resumed_at_least > 1
      ? judgement.doubt(FindingKind::not_checked,
                        "the job opened a checkpoint, and reports no step that says which")
      : judgement.confirm("the restarted job opened " + reads.back()->file);
}

void judge_without_steps(const Evidence& evidence, bool has_steps, Judgement& judgement) {
  if (evidence.scenario.expect.resumed_at_least > 0) judge_by_reads(evidence, judgement);
  const Expectations& expect = evidence.scenario.expect;
  const bool needs_steps = evidence.went_as_planned && (!expect.resumed_at.empty() || expect.max_lost_steps);
  const Job& job = evidence.scenario.job;
  const bool was_restarted = !evidence.history.all<Restarted>().empty();
  const bool pattern_is_wrong = !has_steps && job.progress &&
                                job.progress->find("<step>") != std::string::npos &&
                                evidence.history.outcome() == Outcome::completed;
  const std::string message = fmt::format(
      "where the job resumed was not checked: {}",
      has_steps          ? "its steps start again by themselves, and `progress` gives no epoch"
      : pattern_is_wrong ? "no line matched `progress`"
                         : "it reports no steps, and training again from the start would end the same");
  if (needs_steps || (was_restarted && pattern_is_wrong))
    return judgement.doubt(FindingKind::not_checked, message);
  if (was_restarted && expect.same_as_baseline && !is_judged_by_files(evidence) &&
      !(expect.resumed_at_least > 0))
    judgement.warn(FindingKind::not_checked, message);
}

// The job reports steps, and none of them shows a resume.
void judge_without_resumes(const Evidence& evidence, Judgement& judgement) {
  const auto restarts = evidence.history.all<Restarted>();
  const auto faults = evidence.history.all<FaultFired>();
  const auto steps = outer_steps(evidence.history);
  const Expectations& expect = evidence.scenario.expect;
  if (is_judged_by_files(evidence) && !is_asked_for(evidence)) return;
  if (restarts.empty() && is_asked_for(evidence) &&
      (!expect.resumed_at.empty() || expect.resumed_at_least > 0)) {
    return judgement.fail(FindingKind::lost_progress, "the job was expected to resume, and never did");
  }
  if (restarts.empty() || faults.empty() || evidence.history.outcome() != Outcome::completed) return;
  // Nothing was lost if nothing had been done, or if nothing was left to do.
  const std::vector<Restore>& restores = evidence.analysis.restores;
  if (expect.resumed_at.empty() && !(expect.resumed_at_least > 0) && !restores.empty() &&
      !evidence.analysis.layout->is_log_behind &&
      (restores.back().is_after_training || evidence.analysis.steps.count_before(restores.back().event) == 0))
    return;
  // Only the baseline can tell that there was nothing left to do.
  const auto clean_steps =
      evidence.runs.baseline ? outer_steps(*evidence.runs.baseline) : std::vector<Timed<StepReported>>();
  const bool fired_at_the_end = !clean_steps.empty() && faults.back()->step == clean_steps.back()->step;
  const bool went_on = steps.back().time > restarts.back().time;
  const std::string message =
      went_on ? "no restore was seen: what was restarted had reported no step before, or reports none"
              : "no restore was seen: the job reported no step after its restart";
  (went_on || fired_at_the_end) && !is_asked_for(evidence)
      ? judgement.warn(FindingKind::not_checked, message)
      : judgement.doubt(FindingKind::not_checked, message);
}

void judge_steps(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  const History& history = evidence.analysis.with_running_steps();
  const Resumes& resumes = evidence.analysis.resumes;
  const bool has_steps = !outer_steps(history).empty();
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
    if (!said.insert(
                 fmt::format("{} {} {}", resume.ordinal, resume.from, finding ? name_of(finding->kind) : ""))
             .second)
      continue;
    // A log that skips steps leaves room for doubt, which the files do not.
    if (!finding && is_judged_by_files(evidence) && (resume.from_scratch || !has_exact_log(evidence)))
      continue;
    finding ? judgement.findings.push_back(*finding)
            : judgement.confirm((is_unlike_others ? resume.who.task + " " : "") + describe(resume));
  }
  if (is_asked_for(evidence) && history.outcome() == expect.outcome && expect.resumed_at.size() > 1 &&
      first_from.size() != expect.resumed_at.size()) {
    judgement.fail(FindingKind::expectation,
                   fmt::format("the job resumed {}, and `resumed_at` lists {}",
                               counted(std::ssize(first_from), "time"), expect.resumed_at.size()));
  }
}

}  // namespace

void resumed_in_place(const Evidence& evidence, Judgement& judgement) {
  const size_t known = judgement.confirmed.size();
  judge_steps(evidence, judgement);
  if (!is_judged_by_files(evidence)) return;
  const bool has_told_of_steps = judgement.confirmed.size() > known;
  const std::vector<Restore>& restores = evidence.analysis.restores;
  if (std::ranges::any_of(restores, [](const Restore& one) { return one.result == Restore::Result::lost; }))
    judgement.confirmed.resize(known);
  judge_restores(evidence, has_told_of_steps, judgement);
}

// The supervisor falls back on `command` when it knows of no save. Whether there was none shows only later.
void fallbacks(const Evidence& evidence, Judgement& judgement) {
  const History& history = evidence.history;
  for (const auto restart : history.all<Restarted>()) {
    if (!restart->without_resuming || judgement.fails_with(FindingKind::resume_failed)) continue;
    for (const Resume& resume : evidence.analysis.resumes.found) {
      if (resume.who.number != restart->ended.at(0).number + 1 || resume.from_scratch) continue;
      return judgement.fail(
          FindingKind::resume_failed,
          "`resume_command` failed although there was a checkpoint: `command` then " + describe(resume));
    }
    if (evidence.scenario.job.checkpoints.empty() && history.all<Saved>().empty()) {
      return judgement.doubt(FindingKind::not_checked,
                             "`resume_command` failed, and without `checkpoints` derail cannot tell whether "
                             "there was a save to resume from");
    }
  }
}

}  // namespace derail::checks
