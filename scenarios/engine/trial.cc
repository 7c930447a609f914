#include "derail/scenarios/engine/trial.h"

#include <algorithm>
#include <csignal>

#include <fcntl.h>

#include "derail/core/descriptor.h"
#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/analysis/signal_answers.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/compare_rules.h"
#include "derail/scenarios/engine/trial_facts.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

bool has_servers(const Baseline& baseline) {
  const auto outside = baseline.clean.baseline ? baseline.clean.baseline->all<OutsideUsed>()
                                               : std::vector<Timed<OutsideUsed>>();
  return !outside.empty() && !outside[0]->servers.empty();
}

// The files of the state that nothing but the resumed job could look at.
std::optional<std::vector<Path>> files_in_question(const Baseline& baseline, const TrialSpec& spec) {
  if (!spec.scenario.then.empty() || has_servers(baseline)) return std::nullopt;
  std::vector<Path> files;
  const Journal& journal = spec.timeline->journal;
  for_each_entry(journal, state_at(journal, spec.cut), [&](const Path& path, NodeId node) {
    if (journal.nodes[node].kind == DiskNode::Kind::file && !is_within(path, buckets_folder(journal.folder)))
      files.push_back(path);
  });
  return files;
}

// The journal of a resume need not keep a copy of what the first one has.
std::shared_ptr<const BuiltFiles> files_built_from(const StoredBytes& stored, const TrialSpec& spec) {
  BuiltFiles built;
  const Journal& journal = spec.timeline->journal;
  const DiskState start = initial_state(journal);
  const DiskState state = state_at(journal, spec.cut);
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    std::vector<DataChange> data = state.nodes[node].data;
    if (data == start.nodes[node].data) return;  // It is not rebuilt, and `setup` may have made it otherwise.
    for (DataChange& change : data) change.is_shared = change.is_shared || journal.bytes == stored.file;
    if (std::ranges::all_of(data, &DataChange::is_shared)) built.content[path] = std::move(data);
  });
  return std::make_shared<const BuiltFiles>(std::move(built));
}

// The earliest first.
std::vector<std::string> state_folders_of(const Timeline& timeline) {
  auto folders = timeline.parent != nullptr ? state_folders_of(*timeline.parent) : std::vector<std::string>();
  const Path folder = state_folder_of(Path(timeline.journal.bytes).replace_extension());
  if (is_present(folder)) folders.push_back(folder);
  return folders;
}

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

// Of the crash state. Objects in a bucket show only in the calls.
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

// The job has been killed, so its outputs say nothing. Nothing if it has to run to its end after all.
std::optional<TrialResult> judge_rejoined(const Baseline& baseline, const TrialSpec& spec, History history,
                                          const RejoinWatch& watch) {
  std::erase_if(history.events, [](const Event& event) {
    return std::holds_alternative<Compared>(event.data) ||
           std::holds_alternative<RankFilesCompared>(event.data) ||
           std::holds_alternative<FilesSeen>(event.data);
  });
  const RunAnalysis analysis(history, baseline.clean, spec.scenario.job.grace);
  const auto looks = history.all<FilesIgnored>();
  const std::optional<size_t> known = watch.confirm(analysis, files_opened_in(analysis, spec));
  const auto spoils_verdict = [](const auto& limitation) { return limitation->spoils_verdict; };
  if (!known || looks.empty() || std::ranges::any_of(history.all<Limitation>(), spoils_verdict) ||
      judge(spec.scenario, baseline.clean, analysis).verdict() == Verdict::fail)
    return std::nullopt;
  const auto warm_starts = history.all<StartedWarm>();
  return TrialResult{
      .resume = resume_facts(analysis),
      .looks = *looks.back(),
      .rejoined = known,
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

History execute_until_rejoined(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec,
                               RejoinWatch& watch) {
  const JobKillSwitch kill_switch;
  RunPlan plan = plan_trial(baseline, spec);
  plan.observer.on_event = [&](const Event& event) {
    if (watch.on_event(event)) kill_switch.press();
  };
  return execute_trial(testbed, spec, std::move(plan));
}

}  // namespace

const Finding* TrialResult::error_of(FindingKind kind) const {
  const auto found = std::ranges::find_if(
      findings, [&](const Finding& one) { return one.kind == kind && one.severity == Severity::error; });
  return found != findings.end() ? &*found : nullptr;
}

// A job that takes up the wrong step mostly ends wrongly too, which is the graver of the two.
const Finding* TrialResult::error() const {
  if (findings.empty() || findings[0].severity != Severity::error) return nullptr;
  const Finding* diverged =
      findings[0].kind == FindingKind::lost_progress ? error_of(FindingKind::diverged) : nullptr;
  return diverged != nullptr ? diverged : findings.data();
}

RunPlan plan_trial(const Baseline& baseline, const TrialSpec& spec) {
  RunPlan plan{Stage::trial, options_for(spec.scenario, Stage::trial, baseline.clean), spec.folder};
  RunOptions& options = plan.options;
  apply_baseline(baseline, options);
  options.accepts_commands = false;
  if (spec.stops_peers_at_once) options.patience_with_peers = Duration::zero();
  options.name_call_sites = spec.name_call_sites;
  options.journal = spec.journal;
  options.digest_writes = spec.rejoin != nullptr;
  options.verify_journal = !spec.journal.empty();
  options.import_recorder = spec.import_recorder;
  options.warm = spec.warm;
  if (spec.state) options.state = spec.state;
  if (spec.timeline == nullptr) return plan;
  if (options.state && !spec.state) options.state->references = state_folders_of(*spec.timeline);
  if (options.stored_bytes && !spec.journal.empty())
    options.built_files = files_built_from(*options.stored_bytes, spec);
  options.first_attempt = spec.timeline->attempt + 1;
  options.has_saved = has_saved(*spec.timeline, spec.cut);
  if (spec.records_file_accesses) options.files_in_question = files_in_question(baseline, spec);
  plan.prepare = [timeline = spec.timeline, cut = spec.cut] { build_crash_state(*timeline, cut); };
  return plan;
}

History execute_trial(Testbed& testbed, const TrialSpec& spec, RunPlan plan) {
  if (spec.timeline == nullptr) return testbed.run(spec.scenario, std::move(plan));
  const auto crash = spec.scenario.job.faults.begin() + std::ssize(spec.timeline->faults);
  Scenario resumed = spec.scenario;
  resumed.job.faults = {crash + 1, spec.scenario.job.faults.end()};
  resumed.job.max_restarts = 0;
  return splice(*spec.timeline, spec.cut, *crash, testbed.run(resumed, std::move(plan)));
}

TrialResult run_trial(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec) {
  const Clock::time_point start = Clock::now();
  const CompareRules rules = compare_rules_of(spec.scenario);
  std::optional<RejoinWatch> watch;
  History history;
  if (spec.rejoin) {
    watch.emplace(*spec.rejoin, *baseline.clean.layout, baseline.normalizer, rules);
    history = execute_until_rejoined(testbed, baseline, spec, *watch);
    const bool was_killed = history.outcome() == Outcome::interrupted;
    if (auto result = was_killed ? judge_rejoined(baseline, spec, history, *watch) : std::nullopt) {
      result->elapsed = Clock::now() - start;
      return *result;
    }
    if (was_killed) remove_results(spec.folder);
    if (was_killed) history = {};
  }
  if (history.events.empty()) history = execute_trial(testbed, spec, plan_trial(baseline, spec));
  const RunAnalysis analysis(history, baseline.clean, spec.scenario.job.grace);
  TrialResult result = judge_finished(baseline, spec, analysis);
  if (watch && !history.all<FilesIgnored>().empty() && result.verdict() == Verdict::pass)
    result.trace = watch->trace_of(analysis, files_opened_in(analysis, spec));
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
