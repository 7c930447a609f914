#include "derail/scenarios/engine/testbed.h"

#include <fmt/core.h>

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "derail/checkpoint/compare/compare.h"
#include "derail/core/error.h"
#include "derail/core/folded_steps.h"
#include "derail/core/history_format.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/compare_rules.h"
#include "derail/scenarios/engine/outputs.h"
#include "derail/scenarios/engine/trained_outputs.h"
#include "derail/supervisor/python/hooks.h"
#include "derail/supervisor/sandbox/node_files.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

// A peer that misses its deadline is seen to miss it, rather than being stopped right on it.
constexpr Duration margin_for_peers = std::chrono::milliseconds(100);
constexpr size_t most_littered_files = 100;

Job job_for(const Scenario& scenario, Stage stage) {
  Job job = stage != Stage::trial && scenario.baseline ? *scenario.baseline : scenario.job;
  job.separate_networks = has_separate_networks(scenario.job);
  job.nodes = scenario.job.nodes;
  job.launcher = scenario.job.launcher;
  if (stage != Stage::trial) {
    job.faults.clear();
    job.restart = RestartPolicy::none;
    job.storage = {};
  }
  // Starting again would undo the very outcome that is expected.
  if (!job.relaunch && scenario.expect.outcome != Outcome::completed) job.relaunch = false;
  return job;
}

Job job_of_phase(const Scenario& scenario, Job job, const Phase& phase) {
  job.roles = phase;
  // What the baseline changes wins over a phase's own setting.
  for (const auto& [name, value] : job.environment) {
    const auto usual = scenario.job.environment.find(name);
    if (usual != scenario.job.environment.end() && usual->second == value) continue;
    for (Role& role : job.roles) role.environment.erase(name);
  }

  job.faults.clear();
  job.restart = RestartPolicy::none;
  job.checkpoints.clear();
  job.storage = {};
  job.nodes = 0;
  return job;
}

RunOptions options_of_phase(const RunOptions& main) {
  RunOptions options;
  options.trace = main.trace;
  options.logs = main.logs;
  options.watched_output = main.watched_output;
  options.watched_files = main.watched_files;
  options.accepts_commands = false;
  return options;
}

using WriteTimes = std::map<Path, fs::file_time_type>;

// For each path that is to show what the job wrote, and has files now.
std::map<std::string, WriteTimes> write_times(const Scenario& scenario, const Workspace& workspace) {
  std::map<std::string, WriteTimes> times;
  if (scenario.setup.empty()) return times;
  const auto note = [&](const std::string& name, const Path& place) {
    std::error_code ignored;
    for (const Path& file : files_below(place)) times[name][file] = fs::last_write_time(file, ignored);
  };
  for (const std::string& path : scenario.job.outputs) note(path, workspace.output(path));
  for (const std::string& pattern : scenario.expect.files.present) {
    for (const Path& match : expand_glob(workspace.folder(), pattern)) note(pattern, match);
  }
  return times;
}

// Makes an event of a later phase read as one of the same run, to which the phase has added its tasks.
Event continued(Event event, const History& earlier) {
  if (const auto* start = std::get_if<JobStarted>(&event.data)) {
    TaskAdded added{earlier.tasks()};
    for (const TaskInfo& task : start->tasks) added.tasks.emplace_back(task).is_later = true;
    event.data = std::move(added);
  }
  return shifted(std::move(event), earlier.events.back().time);
}

}  // namespace

Path folder_of(const Path& scenario_folder, Stage stage) {
  if (scenario_folder.empty() || stage == Stage::trial) return scenario_folder;
  return scenario_folder / (stage == Stage::baseline ? "baseline" : "second-baseline");
}

bool is_a_history(const Path& file) {
  std::ifstream stream(file);
  std::string start(history_header().size(), '\0');
  start.resize(stream.read(start.data(), std::ssize(start)).gcount());
  // One that a full disk or a kill has cut short counts too.
  return stream.is_open() &&
         (start.starts_with(R"({"derail":"history")") || history_header().starts_with(start));
}

void remove_results(const Path& folder) {
  if (!is_a_history(folder / "history.jsonl")) return;
  for (const char* pattern : {"logs/*.attempt-*.log", "history.jsonl", "replay.yaml"}) {
    for (const Path& file : expand_glob(folder, pattern)) remove_tree(file);
  }
  std::error_code ignored;
  fs::remove(folder / "logs", ignored);
  fs::remove(folder, ignored);
}

void remove_all_results(const Path& scenario_folder) {
  for (const Stage stage : {Stage::baseline, Stage::second_baseline, Stage::trial})
    remove_results(folder_of(scenario_folder, stage));
}

void write_history(const History& history, const Path& folder) {
  std::string text = history_header();
  for (const Event& event : history.events) text += encode(event);
  write_file(folder / "history.jsonl", text);
}

Path state_folder_of(const Path& journal_file) { return journal_file.native() + ".state"; }

RunOptions options_for(const Scenario& scenario, Stage stage, const Runs& clean) {
  const Job& job = scenario.job;
  RunOptions options;
  options.accepts_commands = stage == Stage::trial;
  options.record_file_calls =
      clean.layout || (!job.checkpoints.empty() && !job.faults.empty() && job.nodes == 0);
  const Expectations& expect = scenario.expect;
  if (expect.exact_state && expect.same_as_baseline && job.nodes == 0)
    options.state = StateWatch{.records = true};
  if (stage != Stage::trial) return options;
  for (const ExpectedOutput& output : expect.output) options.watched_output.push_back(output.pattern);
  for (const ExpectedFiles* files : {&expect.files, &expect.files_after_fault}) {
    options.watched_files.insert(options.watched_files.end(), files->present.begin(), files->present.end());
    options.watched_files.insert(options.watched_files.end(), files->absent.begin(), files->absent.end());
  }
  const bool may_end_early = std::ranges::any_of(job.faults, [](const Fault& fault) {
    return kind_named(fault.kind).effect == Effect::notice || rank_in(fault.target) ||
           fault.process != ProcessChoice::workload;
  });
  for (const std::string& output : may_end_early ? final_outputs(job) : std::vector<std::string>())
    options.watched_files.push_back(output);
  if (expect.peers_exit_within) options.patience_with_peers = *expect.peers_exit_within + margin_for_peers;
  if (expect.outcome == Outcome::hung || expect.outcome == Outcome::timed_out) {
    options.patience_with_peers = forever;
    options.watch_peers_for_hangs = true;
  }
  options.watch_reads = expect.resumed_at_least > 0;
  if (clean.baseline && !scenario.baseline) {
    const size_t calls = clean.layout ? clean.layout->calls_to_first_save
                                      : learn_layout(*clean.baseline, {}).calls_to_first_save;
    if (calls > 0) options.calls_to_first_save = calls;
    options.stepping_tasks.emplace();
    for (const auto step : outer_steps(*clean.baseline)) options.stepping_tasks->insert(step->who.task);
  }
  return options;
}

Littered Testbed::unusual_checkpoints(const Job& job) const {
  Littered unusual;
  for (const Path& place : workspace_.matches(job.checkpoints)) {
    for (const Path& file : files_below(place)) {
      const std::string name = job_name_of(file, workspace_.folder());
      if (!usual_shapes_.contains(PathShape(name).shape) && unusual.files.size() < most_littered_files)
        unusual.files.push_back(name);
    }
  }
  for (const Path& upload : expand_glob(buckets_folder(workspace_.folder()) / uploads_folder, "*/name")) {
    if (unusual.uploads.size() < most_littered_files) unusual.uploads.push_back(read_file(upload));
  }
  return unusual;
}

// `clashes` are the files of which the nodes have different versions. The baseline has had one disk, and so
// has only that of whichever node wrote last.
std::vector<Compared> Testbed::compare_with_baseline(const Scenario& scenario, const History& history,
                                                     const std::set<Path>& clashes) const {
  const CompareRules rules = compare_rules_of(scenario);
  std::vector<Compared> all =
      compare_outputs(workspace_, scenario.job, rules, expected_, {}, has_ended_idle(history));
  for (Compared& output : all) {
    const auto is_within_it = [&](const Path& file) {
      return is_within(file, workspace_.output(output.path));
    };
    if (output.likeness != Likeness::different || std::ranges::none_of(clashes, is_within_it)) continue;
    output = {output.path, Likeness::unknown,
              "the nodes have different files under that name, and the baseline has only one. Name each "
              "rank's own result with --compare",
              output.scope};
  }
  const bool has_failed_a_call =
      std::ranges::any_of(history.all<FaultFelt>(), [](const auto& felt) { return felt->error != 0; });
  if (!scenario.job.state_outputs.empty() &&
      (has_failed_a_call || std::ranges::any_of(all, &Compared::may_be_of_another_step)))
    mark_outputs_without_state(workspace_, rules, expected_, all);
  return all;
}

// What can be said once the job has ended.
std::vector<EventData> Testbed::inspect_folder(const Scenario& scenario, Stage stage, const History& history,
                                               const std::set<Path>& clashes) {
  const Expectations& expect = scenario.expect;
  std::vector<EventData> events;
  for (const std::string& pattern : expect.files.present) {
    if (stage != Stage::trial || !is_only_a_copy(scenario.job, pattern)) continue;
    events.emplace_back(Limitation{
        fmt::format("{} is only the copy from `source`; the job did not write it", pattern), true});
  }
  if (expect.same_as_baseline && stage == Stage::baseline) {
    expected_ = keep_outputs(workspace_, scenario.job);
    for (const std::string& path : compared_paths(scenario.job)) {
      const bool is_record = std::ranges::count(scenario.job.records, path) > 0 &&
                             std::ranges::count(scenario.job.outputs, path) == 0;
      if (files_below(output_in(workspace_, expected_, path)).empty())
        events.emplace_back(Limitation{
            fmt::format("the job does not write {}, so there is nothing to compare", path), !is_record});
    }
  } else if (expect.same_as_baseline) {
    for (Compared& compared : compare_with_baseline(scenario, history, clashes))
      events.emplace_back(std::move(compared));
  }
  for (const std::string& pattern : expect.ranks_agree.files) {
    if (stage == Stage::trial) events.emplace_back(compare_ranks(scenario, pattern));
  }
  if (stage != Stage::trial) return events;
  Littered litter = unusual_checkpoints(scenario.job);
  if (usual_shapes_.empty()) litter.files.clear();
  if (!litter.files.empty() || !litter.uploads.empty()) events.emplace_back(std::move(litter));
  return events;
}

RankFilesCompared Testbed::compare_ranks(const Scenario& scenario, const std::string& pattern) const {
  const std::vector<std::string> paths = for_each_rank(pattern, scenario.job);
  CompareRules rules = compare_rules_of(scenario);
  rules.tolerance = scenario.expect.ranks_agree.tolerance;
  if (files_below(workspace_.output(paths.at(0))).empty())
    return {pattern, Likeness::different, paths[0] + " is missing"};
  Comparison all;
  for (const std::string& path : paths) {
    Comparison one = compare_paths(workspace_.output(paths[0]), workspace_.output(path), rules);
    all.merge({one.result, fmt::format("{} against {}: {}", path, paths[0], one.detail)});
  }
  return {pattern, all.result, all.detail};
}

void Testbed::set_up(const Scenario& scenario, const Job& job, const RunPlan& plan) {
  for (const Phase& phase : scenario.setup) {
    const History history = run_job(job_of_phase(scenario, job, phase), workspace_,
                                    options_of_phase(plan.options), {{}, plan.observer.on_output});
    if (const auto failure = baseline_failure(scenario, history))
      throw Error("the set-up failed: " + *failure);
  }
}

// A file that came with the source and is as it was does not show that the job wrote it.
bool Testbed::is_only_a_copy(const Job& job, const std::string& pattern) const {
  const std::vector<Path> matches = expand_glob(workspace_.folder(), pattern);
  return !matches.empty() && !job.source.empty() && std::ranges::all_of(matches, [&](const Path& file) {
    std::error_code error;
    const Path original = job.source / file.lexically_relative(workspace_.folder());
    return is_within(file, workspace_.folder()) && fs::is_regular_file(original, error) &&
           fs::last_write_time(original, error) == fs::last_write_time(file, error);
  });
}

// A lock that a killed job has left is in the way of its own restart, and must not be in that of other runs.
void Testbed::clear_locks_outside(const History& history, Stage stage) {
  for (const auto made : history.all<MadeOutside>()) {
    for (auto path = made->paths.rbegin(); path != made->paths.rend(); ++path) {
      if (stage == Stage::baseline && !is_present(*path)) locks_outside_.insert(*path);
      if (std::error_code ignored; stage == Stage::trial && locks_outside_.contains(*path))
        fs::remove(*path, ignored);
    }
  }
}

// Adds what the job's processes have seen of their state to the history.
History Testbed::run_watched(const Job& job, RunOptions options, const Observer& observer) {
  if (!options.state && job.nodes == 0 && std::ranges::any_of(job.faults, needs_python_hook))
    options.state.emplace();
  if (!options.state) return run_job(job, workspace_, options, observer);
  StateWatch& watch = *options.state;
  for (const Fault& fault : job.faults) {
    watch.exceptions.push_back(type_of(fault.kind) == FaultType::raise ? fault.exception : "");
    if (fault.when.line) watch.fault_lines.emplace_back(*fault.when.line, fault.when.nth);
  }
  const bool is_temporary = watch.folder.empty() && options.journal.empty();
  if (watch.folder.empty())
    watch.folder =
        state_folder_of(is_temporary ? workspace_.store() / std::to_string(getpid()) : options.journal);
  watch.shared = workspace_.store() / "state-watcher";
  for (const std::string& path : job.checkpoints) watch.checkpoints.push_back(workspace_.resolve(path));
  watch.job_folders = {workspace_.folder(), job.source};
  install_state_watcher(watch.shared);
  write_state_watch(watch);
  History history = run_job(job, workspace_, options, observer);
  for (EventData& result : read_state_results(watch.folder))
    observer.on_event(history.events.emplace_back(Event{history.events.back().time, std::move(result)}));
  if (is_temporary) remove_tree(watch.folder);
  return history;
}

History Testbed::run(const Scenario& scenario, RunPlan plan) {
  const Path history_path = plan.folder / "history.jsonl";
  std::ofstream file;
  if (!plan.folder.empty()) {
    plan.options.logs = plan.folder / "logs";
    fs::create_directories(plan.options.logs);
    file.open(history_path);
    file << history_header();
  }
  const auto on_event = [&](const Event& event) {
    if (file.is_open()) file << encode(event);
    // A killed derail then leaves all but the last few steps.
    if (file.is_open() && !std::holds_alternative<StepReported>(event.data)) file.flush();
    if (plan.observer.on_event) plan.observer.on_event(event);
  };

  workspace_.reset();
  const Job job = job_for(scenario, plan.stage);
  set_up(scenario, job, plan);
  const auto from_setup = write_times(scenario, workspace_);
  if (plan.prepare) plan.prepare();

  History history =
      run_watched(job, plan.options, {on_event, plan.observer.on_output, plan.observer.on_side_call});
  const std::set<Path> clashes = job.storage.is_local() ? std::set<Path>() : gather_node_files(workspace_);
  for (const Phase& phase : scenario.then) {
    if (history.outcome() != Outcome::completed) break;
    const History earlier = history;
    const auto add = [&](const Event& event) {
      on_event(history.events.emplace_back(continued(event, earlier)));
    };
    run_job(job_of_phase(scenario, job, phase), workspace_, options_of_phase(plan.options),
            {add, plan.observer.on_output});
  }
  clear_locks_outside(history, plan.stage);
  const auto remark = [&](EventData data) {
    on_event(history.events.emplace_back(Event{history.events.back().time, std::move(data)}));
  };
  for (const auto& [name, times] : write_times(scenario, workspace_)) {
    if (history.outcome() == Outcome::completed && from_setup.contains(name) && from_setup.at(name) == times)
      remark(Limitation{fmt::format("{} is only what `setup` left; the job did not write it", name), true});
  }
  if (plan.stage == Stage::baseline) usual_shapes_ = find_final_shapes(history, StepIndex(history));
  for (EventData& data : inspect_folder(scenario, plan.stage, history, clashes)) remark(std::move(data));

  if (!plan.folder.empty() && !file.flush()) throw Error("cannot write " + history_path.native());
  return history;
}

}  // namespace derail
