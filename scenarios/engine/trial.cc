#include "derail/scenarios/engine/trial.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/storage_paths.h"
#include "derail/scenarios/engine/trial_judge.h"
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

// The folder of the digests is emptied for each run.
RunPlan plan_with_memory_digests(const Baseline& baseline, const TrialSpec& spec, const Path& folder) {
  RunPlan plan = plan_trial(baseline, spec);
  remove_tree(folder);
  std::filesystem::create_directories(folder);
  if (!baseline.processes.runs_python || spec.rejoin->hook == HookTrust::breaks_the_job) return plan;
  if (!plan.options.state) plan.options.state.emplace();
  plan.options.state->memory_folder = folder;
  return plan;
}

History run_and_watch(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec,
                      const Path& memory_folder, RejoinWatch& watch) {
  const JobKillSwitch kill_switch;
  RunPlan plan = plan_with_memory_digests(baseline, spec, memory_folder);
  plan.observer.on_event = [&](const Event& event) {
    if (watch.on_event(event)) kill_switch.press();
  };
  plan.observer.on_side_call = std::bind_front(&RejoinWatch::on_side_call, &watch);
  return execute_trial(testbed, spec, std::move(plan));
}

TrialResult run_until_rejoined(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec,
                               const Path& memory_folder) {
  RejoinPlan plan = *spec.rejoin;
  std::unique_ptr<RejoinWatch> watch;
  const auto run = [&] {
    watch = std::make_unique<RejoinWatch>(plan, *baseline.clean.layout, baseline.normalizer, spec.scenario,
                                          memory_folder);
    return run_and_watch(testbed, baseline, spec, memory_folder, *watch);
  };
  History history = run();
  MemoryComparison with_itself;
  if (history.outcome() == Outcome::interrupted) {
    if (auto result = judge_rejoined(baseline, spec, history, *watch)) return *result;
    const MemoryDigests first = read_memory_digests(memory_folder);
    remove_results(spec.folder);
    plan.known.clear();
    history = run();
    with_itself = compare_memory(first, read_memory_digests(memory_folder));
  }
  const RunAnalysis analysis(history, baseline.clean, spec.scenario.job.grace);
  TrialResult result = judge_finished(baseline, spec, analysis);
  if (with_itself.processes > 0) result.varying_variables = std::move(with_itself.differing);
  if (!history.all<FilesIgnored>().empty() && result.verdict() == Verdict::pass)
    result.trace = watch->trace_of(analysis, files_opened_in(analysis, spec));
  return result;
}

TrialResult run_to_end(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec, RunPlan plan) {
  const History history = execute_trial(testbed, spec, std::move(plan));
  return judge_finished(baseline, spec, RunAnalysis(history, baseline.clean, spec.scenario.job.grace));
}

// The same trial, for a run that leaves the first one's history and journal alone.
TrialSpec without_results(TrialSpec spec) {
  spec.folder.clear();
  spec.journal.clear();
  return spec;
}

// For a trial that has not passed with it. One that fails only now and then keeps its failure.
HookTrust examine_hook(Testbed& testbed, const Baseline& baseline, const TrialSpec& spec,
                       const Path& memory_folder) {
  const auto passes = [&](RunPlan plan) {
    return run_to_end(testbed, baseline, spec, std::move(plan)).verdict() == Verdict::pass;
  };
  if (!passes(plan_trial(baseline, spec))) return HookTrust::fails_without_it_too;
  return passes(plan_with_memory_digests(baseline, spec, memory_folder)) ? HookTrust::unknown
                                                                         : HookTrust::breaks_the_job;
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
  TrialResult result;
  if (spec.rejoin) {
    const Path memory_folder = testbed.workspace().store() / fmt::format("memory-{}", getpid());
    result = run_until_rejoined(testbed, baseline, spec, memory_folder);
    if (result.verdict() != Verdict::pass && !result.has_timed_out &&
        spec.rejoin->hook == HookTrust::unknown && !std::filesystem::is_empty(memory_folder))
      result.hook = examine_hook(testbed, baseline, without_results(spec), memory_folder);
    remove_tree(memory_folder);
  } else {
    result = run_to_end(testbed, baseline, spec, plan_trial(baseline, spec));
  }
  if (spec.repeats_for_missed_files && result.error_of(FindingKind::lost_progress) != nullptr) {
    TrialSpec again = without_results(spec);
    again.records_file_accesses = true;
    result.resume.files_missed =
        run_to_end(testbed, baseline, again, plan_trial(baseline, again)).resume.files_missed;
  }
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
