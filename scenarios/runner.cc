#include "derail/scenarios/runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "derail/checkpoint/compare/compare.h"
#include "derail/core/error.h"
#include "derail/core/history_format.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

// A peer that misses its deadline is seen to miss it, rather than being stopped right on it.
constexpr Duration margin_for_peers = std::chrono::milliseconds(100);

Path folder_of(const Path& scenario_folder, Stage stage) {
  if (scenario_folder.empty() || stage == Stage::trial) return scenario_folder;
  return scenario_folder / (stage == Stage::baseline ? "baseline" : "second-baseline");
}

// Only what an earlier run of derail wrote there, so that none of it passes for this run's.
void remove_earlier_results(const Path& scenario_folder) {
  for (const Stage stage : {Stage::baseline, Stage::second_baseline, Stage::trial}) {
    const Path folder = folder_of(scenario_folder, stage);
    if (!is_present(folder / "history.jsonl")) continue;
    for (const char* pattern : {"logs/*.attempt-*.log", "history.jsonl", "replay.yaml"}) {
      for (const Path& file : expand_glob(folder, pattern)) remove_tree(file);
    }
    std::error_code ignored;
    fs::remove(folder / "logs", ignored);
    fs::remove(folder, ignored);
  }
}

Job job_for(const Scenario& scenario, Stage stage) {
  Job job = scenario.job;
  if (stage != Stage::trial) {
    job.faults.clear();
    job.restart = RestartPolicy::none;
  }
  // Starting again would undo the very outcome that is expected.
  if (!job.relaunch && scenario.expect.outcome != Outcome::completed) job.relaunch = false;
  return job;
}

void watch_for(const Expectations& expect, RunOptions& options) {
  for (const ExpectedOutput& output : expect.output) options.watched_output.push_back(output.pattern);
  for (const ExpectedFiles* files : {&expect.files, &expect.files_after_fault}) {
    options.watched_files.insert(options.watched_files.end(), files->present.begin(), files->present.end());
    options.watched_files.insert(options.watched_files.end(), files->absent.begin(), files->absent.end());
  }
  if (expect.peers_exit_within) options.patience_with_peers = *expect.peers_exit_within + margin_for_peers;
  if (expect.outcome == Outcome::hung || expect.outcome == Outcome::timed_out) {
    options.patience_with_peers = forever;
    options.watch_peers_for_hangs = true;
  }
}

class Runner {
 public:
  Runner(const Scenario& scenario, const RunnerOptions& options, Runs& runs)
      : scenario_(scenario),
        options_(options),
        runs_(runs),
        workspace_(scenario.job, options.report_folder) {}

  void run_all() {
    if (scenario_.expect.same_as_baseline) {
      runs_.baseline = run(Stage::baseline);
      if (baseline_failure(scenario_, *runs_.baseline) || was_interrupted()) return;
    }
    runs_.trial = run(Stage::trial);
    if (runs_.baseline && !was_interrupted() && runs_.trial->outcome() == scenario_.expect.outcome &&
        differs_from_baseline(scenario_, *runs_.baseline, *runs_.trial)) {
      runs_.second_baseline = run(Stage::second_baseline);
    }
  }

 private:
  RunOptions options_for(Stage stage) const {
    RunOptions options{.trace = options_.trace,
                       .takes_orders = stage == Stage::trial,
                       .inherited_descriptor = options_.inherited_descriptor};
    if (!options_.folder.empty()) options.logs = folder_of(options_.folder, stage) / "logs";
    if (stage != Stage::trial) return options;
    watch_for(scenario_.expect, options);
    options.initial_tasks = options_.initial_tasks;
    if (runs_.baseline) {
      options.stepping_tasks.emplace();
      for (const auto step : runs_.baseline->all<StepReported>())
        options.stepping_tasks->insert(step->who.task);
    }
    return options;
  }

  // What can be said once the job has ended.
  std::vector<EventData> inspect_folder(Stage stage) {
    std::vector<EventData> events;
    for (const std::string& pattern : scenario_.expect.files.present) {
      if (stage != Stage::trial || !is_only_a_copy(pattern)) continue;
      events.emplace_back(Limitation{
          fmt::format("{} is only the copy from `source`; the job did not write it", pattern), true});
    }
    for (const std::string& path :
         scenario_.expect.same_as_baseline ? scenario_.job.outputs : std::vector<std::string>()) {
      if (stage != Stage::baseline) {
        const Comparison comparison =
            compare_paths(kept_.at(path), workspace_.output(path), scenario_.expect.tolerance);
        events.emplace_back(Compared{path, comparison.result, comparison.detail});
      } else if (kept_[path] = workspace_.keep(path); files_below(kept_[path]).empty()) {
        events.emplace_back(
            Limitation{fmt::format("the job does not write {}, so there is nothing to compare", path), true});
      }
    }
    return events;
  }

  // A file that came with the source and is as it was does not show that the job wrote it.
  bool is_only_a_copy(const std::string& pattern) const {
    const std::vector<Path> matches = expand_glob(workspace_.folder(), pattern);
    return !matches.empty() && !scenario_.job.source.empty() &&
           std::all_of(matches.begin(), matches.end(), [&](const Path& file) {
             std::error_code error;
             const Path original = scenario_.job.source / file.lexically_relative(workspace_.folder());
             return is_within(file, workspace_.folder()) && fs::is_regular_file(original, error) &&
                    fs::last_write_time(original, error) == fs::last_write_time(file, error);
           });
  }

  History run(Stage stage) {
    const RunOptions options = options_for(stage);
    const Path history_path = folder_of(options_.folder, stage) / "history.jsonl";
    std::ofstream file;
    if (!options.logs.empty()) {
      fs::create_directories(options.logs);
      file.open(history_path);
      file << history_header();
    }
    const Observer outer = options_.observe ? options_.observe(stage, workspace_.root()) : Observer{};
    const auto on_event = [&](const Event& event) {
      if (file.is_open()) file << encode(event);
      // A killed derail then leaves all but the last few steps.
      if (file.is_open() && !std::holds_alternative<StepReported>(event.data)) file.flush();
      if (outer.on_event) outer.on_event(event);
    };

    workspace_.reset();

    Job job = job_for(scenario_, stage);
    // A test bounds its trial by joining it, but cannot reach the baseline.
    if (options_.initial_tasks && stage != Stage::trial && !job.timeout) job.timeout = Job().timeout;
    History history = run_job(job, workspace_, options, {on_event, outer.on_output});
    for (EventData& remark : inspect_folder(stage))
      on_event(history.events.emplace_back(Event{history.events.back().time, std::move(remark)}));
    if (!options.logs.empty() && !file.flush()) throw Error("cannot write " + history_path.native());
    return history;
  }

  const Scenario& scenario_;
  const RunnerOptions& options_;
  Runs& runs_;
  Workspace workspace_;
  std::map<std::string, Path> kept_;  // The baseline's outputs.
};

}  // namespace

const History& ScenarioResult::history() const {
  static const History none;
  if (runs.trial) return *runs.trial;
  return runs.baseline ? *runs.baseline : none;
}

ScenarioResult run_scenario(const Scenario& scenario, const RunnerOptions& options) {
  const Clock::time_point start = Clock::now();
  ScenarioResult result{.name = scenario.name, .grace = scenario.job.grace};
  try {
    if (!options.folder.empty()) remove_earlier_results(options.folder);
    if (!was_interrupted()) Runner(scenario, options, result.runs).run_all();
    result.judgement = judge(scenario, result.runs);
    if (!options.folder.empty() && !scenario.replay.empty() && !result.judgement.findings.empty()) {
      fs::create_directories(options.folder);
      write_file(options.folder / "replay.yaml", scenario.replay);
      result.replay = options.folder / "replay.yaml";
    }
  } catch (const std::runtime_error& error) {
    result.judgement.doubt("not-checked", fmt::format("derail could not do its work: {}", error.what()));
  }
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
