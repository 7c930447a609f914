#include "derail/scenarios/engine/trial_judge.h"

#include <fcntl.h>

#include <algorithm>

#include "derail/core/descriptor.h"
#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/analysis/signal_answers.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/trial_facts.h"

namespace derail {
namespace {

// A restore that takes another way usually says something else. Only the start of each log is read.
uint64_t wording_of(const Path& logs) {
  std::set<std::string> lines;
  for (const Path& log : files_below(logs)) {
    std::string start(size_t{64} << 10, '\0');
    start.resize(read_at(open_file(log, O_RDONLY).get(), start, 0, log.native()));
    for (const std::string_view line : split(start, '\n')) {
      std::string letters;  // Without digits and a to f, which may be those of a random hexadecimal name.
      std::ranges::copy_if(line, std::back_inserter(letters), [](char c) { return c > 'f' && c <= 'z'; });
      lines.insert(std::move(letters));
    }
  }
  uint64_t digest = 1;
  for (const std::string& line : lines) digest = digest_of(line, digest);
  return digest;
}

std::string source_of(const std::vector<Frame>& frames) {
  const Frame* own = source_frame(frames);
  const Frame* library = library_frame(frames);
  if (own == nullptr) return "";
  if (library == nullptr) return describe_briefly(*own);
  const std::string file =
      library->file.substr(library->file.rfind("-packages/") + std::string_view("-packages/").size());
  return describe_briefly(*own) + ", through " + library->function + " at " + file + ":" +
         std::to_string(library->line);
}

// By the Python frames of a process that has any, since the native ones below them keep changing. A
// loop that polls may be about to end, wherever it stands.
uint64_t place_of(const Stalled& stall) {
  uint64_t digest = 0;
  for (const StalledTask& task : stall.tasks) {
    for (const ProcessStacks& process : task.processes) {
      const std::vector<Frame>& frames = first_stack(process);
      if (frames.empty() || process.is_asleep || process.activity != Activity::waiting) return 0;
      const bool has_python = std::ranges::count(frames, Language::python, &Frame::language) > 0;
      digest = digest_of(task.who.task, digest);
      for (const Frame& frame : frames) {
        if (!has_python || frame.language == Language::python)
          digest = digest_of(frame.file + frame.function, digest + frame.line + frame.offset);
      }
    }
  }
  return digest;
}

// Skipping a batch that does not fit is a choice, and nothing tells it from going on with half an update.
void excuse_skipped_work(const RunAnalysis& analysis, Finding& finding) {
  const auto has_trained_on = [](const AttemptRecord& ending) {
    return ending.exit && !ending.has_failed() && std::ranges::any_of(ending.faults, [&](const auto& fault) {
             return type_of(fault->kind) == FaultType::raise && ending.felt.contains(fault->fault) &&
                    (ending.steps.empty() || ending.steps.back() > fault.time);
           });
  };
  if (finding.kind != FindingKind::diverged || std::ranges::none_of(analysis.exits.all(), has_trained_on))
    return;
  finding = {.severity = Severity::inconclusive,
             .message =
                 "the job caught an exception and trained on, and then ends differently. If it means to skip "
                 "that batch, leave `raise` out of --faults; if not, it went on with a step half done",
             .reason = Reason::skipped_work};
}

void take_findings(const Baseline& baseline, const TrialSpec& spec, const RunAnalysis& analysis,
                   TrialResult& result) {
  Scenario judged = spec.scenario;
  if (spec.faults_may_miss) judged.job.faults.clear();
  const bool leaks_anyway = baseline.clean.baseline && !baseline.clean.baseline->all<Leaked>().empty() &&
                            !judged.job.faults.empty();
  const bool is_first_on_storage = spec.scenario.job.faults.empty() && !spec.scenario.job.storage.is_local();
  Judgement judgement = judge(judged, baseline.clean, analysis);
  const bool has_stopped_early =
      std::ranges::count(judgement.findings, FindingKind::early_success, &Finding::kind) > 0;
  for (Finding& finding : judgement.findings) {
    if (!has_stopped_early && (spec.stops_peers_at_once || spec.faults_may_miss))
      excuse_skipped_work(analysis, finding);
  }
  judgement.sort();
  for (Finding& finding : judgement.findings) {
    if (finding.kind == FindingKind::fault_not_fired) result.has_landed = false;
    // Other trials have more to be compared with.
    if (finding.reason == Reason::started_over ||
        (finding.reason == Reason::no_record && spec.timeline == nullptr)) {
      result.resume.has_restored = false;
      result.was_bound_to_differ |= finding.reason == Reason::started_over;
      continue;
    }
    const bool is_said_once =
        finding.kind == FindingKind::fault_not_fired ||
        (finding.kind == FindingKind::not_repeatable && finding.reason != Reason::hidden_by_noise) ||
        (finding.kind == FindingKind::leak && leaks_anyway) ||
        (finding.kind == FindingKind::not_checked && finding.severity == Severity::warning &&
         !is_first_on_storage);
    if (!is_said_once) result.findings.push_back(std::move(finding));
  }
}

}  // namespace

// Objects in a bucket show only in the calls.
std::set<std::string> files_opened_in(const RunAnalysis& analysis, const TrialSpec& spec) {
  std::set<std::string> opened;
  for (const auto looks : analysis.history.all<FilesIgnored>()) {
    for (const std::string& path : looks->opened) opened.insert(spec.timeline->journal.name_of(path));
  }
  for (const Restore& restore : analysis.restores) {
    if (&restore == &analysis.restores.back()) opened.insert(restore.files.begin(), restore.files.end());
  }
  return opened;
}

// The job has been killed, so its outputs say nothing.
std::optional<TrialResult> judge_rejoined(const Baseline& baseline, const TrialSpec& spec, History history,
                                          const RejoinWatch& watch) {
  std::erase_if(history.events, [](const Event& event) {
    return std::holds_alternative<Compared>(event.data) ||
           std::holds_alternative<RankFilesCompared>(event.data) ||
           std::holds_alternative<FilesSeen>(event.data);
  });
  const RunAnalysis analysis(history, baseline.clean, spec.scenario.job.grace);
  const auto looks = history.all<FilesIgnored>();
  const std::optional<Rejoined> known = watch.confirm(analysis, files_opened_in(analysis, spec));
  const auto spoils_verdict = [](const auto& limitation) { return limitation->spoils_verdict; };
  if (!known || looks.empty() || std::ranges::any_of(history.all<Limitation>(), spoils_verdict) ||
      judge(spec.scenario, baseline.clean, analysis).verdict() == Verdict::fail)
    return std::nullopt;
  const auto warm_starts = history.all<StartedWarm>();
  return TrialResult{
      .resume = resume_facts(analysis),
      .looks = *looks.back(),
      .rejoined = known->index,
      .has_equal_memory = known->processes_compared >= process_count_of(baseline),
      .was_warm = !warm_starts.empty() && warm_starts.back()->who.number > spec.timeline->attempt};
}

TrialResult judge_finished(const Baseline& baseline, const TrialSpec& spec, const RunAnalysis& analysis) {
  const History& history = analysis.history;
  TrialResult result{.resume = resume_facts(analysis)};
  take_findings(baseline, spec, analysis, result);
  if (spec.faults_may_miss || !spec.scenario.job.storage.is_local())
    result.costs = fault_costs(analysis, spec.scenario.job.faults);
  const auto exits = history.all<TaskExited>();
  result.was_unhandled = !exits.empty() && contains(warning_signals(), exits[0]->status.signal);
  for (const SignalAnswer& answer : find_signal_answers(analysis)) {
    if (answer.was_caught)
      std::tie(result.caught_signal, result.saved_after, result.ended_after) =
          std::tie(answer.fault->signal, answer.saved_after, answer.ended_after);
  }
  result.has_stopped_for_the_signal = !result.resume.is_after_training && result.resume.has_restored;
  result.has_crossed_mounts = !history.all<MountsCrossed>().empty();
  for (const auto reached : history.all<CallReached>()) {
    result.source = source_of(reached->frames);
    result.was_in_a_library = library_frame(reached->frames) != nullptr;
  }
  for (const auto leak : history.all<Leaked>()) result.left_behind.push_back(leak->what);
  for (const auto ignored : history.all<FilesIgnored>()) result.looks = *ignored;
  const auto warm_starts = history.all<StartedWarm>();
  result.was_warm = spec.warm && !warm_starts.empty() &&
                    (spec.timeline == nullptr || warm_starts.back()->who.number > spec.timeline->attempt);
  if (result.was_warm) result.output_digest = wording_of(spec.folder / "logs");
  if (spec.state) {
    for (const auto state : history.all<StateCompared>()) result.states.push_back(*state);
  }
  result.has_timed_out = history.outcome() == Outcome::timed_out;
  for (const auto stall : history.all<Stalled>()) result.place_of_stall = place_of(*stall);
  return result;
}

}  // namespace derail
