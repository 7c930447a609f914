#include "derail/scenarios/learn/first_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/machine.h"

namespace derail {
namespace {

constexpr int most_rounds = 8;
constexpr size_t most_entries_tried = 2;
constexpr size_t most_places_outside = 3;

bool saves_again_and_again(const History& run) { return learn_layout(run, {}).saves > 1; }

class FirstRunner {
 public:
  FirstRunner(const Scenario& scenario, const LearnOptions& options)
      : scenario_(scenario), options_(options), source_(scenario.job.source) {}

  FirstRun run() {
    // Without tracing nothing can be learned, and nothing would keep the job off the user's files.
    if (why_tracing_fails()) return {std::make_unique<Testbed>(scenario_.job, options_.report_folder)};
    if (scenario_.job.checkpoints.empty()) start_.hidden = guess_earlier_checkpoints(source_);
    for (int round = 1;; ++round) {
      try_start();
      const bool is_known = !scenario_.job.checkpoints.empty() && names_outputs(scenario_);
      const bool has_failed = run_.seen.history.outcome() == Outcome::failed;
      const Start tried = start_;
      if (was_interrupted() || round == most_rounds) break;
      if (!is_known && (has_failed || run_.seen.history.outcome() == Outcome::completed))
        has_failed ? step_back() : revise();
      if (start_ == tried && !(has_failed && drop_recorder())) break;
      if (has_passed(options_.deadline)) break;
      remove_what_was_made_outside(tried);
    }
    return std::move(run_);
  }

 private:
  struct Start {
    FileNames hidden;
    std::vector<std::string> outside;

    bool operator==(const Start&) const = default;
  };

  void try_start() {
    if (options_.on_stage) {
      options_.on_stage(fmt::format(
          "baseline run, without faults{}{}",
          start_.hidden.empty()
              ? ""
              : " and without the earlier " + join_some({start_.hidden.begin(), start_.hidden.end()}),
          start_.outside.empty() ? "" : ", watching " + join(start_.outside)));
    }
    Scenario scenario = scenario_;
    scenario.job.checkpoints.insert(scenario.job.checkpoints.end(), start_.outside.begin(),
                                    start_.outside.end());
    Job owner = scenario.job;
    owner.records.insert(owner.records.end(), start_.hidden.begin(), start_.hidden.end());
    run_.testbed.reset();
    run_.testbed = std::make_unique<Testbed>(owner, options_.report_folder);
    run_.hidden = start_.hidden;
    run_.outside = start_.outside;
    RunPlan plan{Stage::baseline, options_for(scenario, Stage::baseline, {}),
                 folder_of(options_.folder, Stage::baseline)};
    recorder_ = options_.install_import_recorder && !run_.has_failed_with_recorder
                    ? options_.install_import_recorder(*run_.testbed, nullptr)
                    : Path();
    plan.options.import_recorder = recorder_;
    plan.observer.on_output = options_.on_output;
    run_.seen = observe(*run_.testbed, scenario, std::move(plan));
  }

  bool drop_recorder() {
    if (recorder_.empty() || expand_glob(recorder_, "*.imports").empty()) return false;
    return run_.has_failed_with_recorder = true;
  }

  bool hide_links() {
    const size_t known = start_.hidden.size();
    for (const std::string& link : find_links_written_through(run_.seen.history, source_)) {
      if (!needed_.contains(link)) start_.hidden.insert(link);
    }
    return start_.hidden.size() > known;
  }

  // What was hidden last may have been the job's input.
  void step_back() {
    if (hide_links()) return;
    for (const std::string& name : start_.hidden) {
      if (good_ && !good_->hidden.contains(name)) needed_.insert(name);
    }
    may_adopt_ = may_adopt_ && start_.outside.empty();
    start_ = good_.value_or(Start());
  }

  void revise() {
    const History& history = run_.seen.history;
    good_ = start_;
    std::erase_if(start_.hidden, [&](const std::string& name) { return !has_written_to(history, name); });
    for (const std::string& name : find_files_like_written(history, source_, needed_)) {
      if (!is_owned(name)) start_.hidden.insert(name);
    }
    hide_links();
    if (start_ != good_ || !scenario_.job.checkpoints.empty() || saves_again_and_again(history)) return;
    if (std::exchange(may_adopt_, false)) start_.outside = places_made_outside();
    if (start_ != good_) return;
    // The job may have found an earlier run's last save, and have had nothing left to do.
    for (const std::string& entry : find_entries_read(history)) {
      if (tried_.size() == most_entries_tried || needed_.contains(entry) || !tried_.insert(entry).second)
        continue;
      start_.hidden.insert(entry);
      return;
    }
  }

  bool is_owned(const std::string& name) const {
    const Workspace& workspace = run_.testbed->workspace();
    const auto holds = [&](const std::string& place) {
      return is_within_match(workspace.resolve(name), workspace.resolve(place));
    };
    const Job& job = scenario_.job;
    return std::ranges::any_of(start_.hidden, holds) || std::ranges::any_of(job.checkpoints, holds) ||
           std::ranges::any_of(job.outputs, holds);
  }

  // Whether the entry and all in it are new, and were made by the job under these very names or moved there.
  bool is_all_made(const Path& entry, const std::set<Path>& made) const {
    std::error_code error;
    if (was_created_before(entry, run_.testbed->workspace().created())) return false;
    if (!std::filesystem::is_directory(std::filesystem::symlink_status(entry, error))) return true;
    const std::filesystem::directory_iterator entries(entry, error);
    return !error && std::all_of(begin(entries), end(entries), [&](const auto& inner) {
      const auto is_namesake = [&](const Path& other) { return other.filename() == inner.path().filename(); };
      return std::ranges::any_of(made, is_namesake) && is_all_made(inner.path(), made);
    });
  }

  // The outermost of the entries that the job has made elsewhere and left.
  std::vector<Path> made_outside() const {
    std::set<Path> made;
    for (const auto event : run_.seen.history.all<MadeOutside>())
      made.insert(event->paths.begin(), event->paths.end());
    std::vector<Path> tops;
    for (const Path& path : made) {
      const bool is_inner = std::ranges::any_of(tops, [&](const Path& top) { return is_within(path, top); });
      if (!is_inner && is_present(path) && !is_within(path, "/dev") && is_all_made(path, made))
        tops.push_back(path);
    }
    return tops;
  }

  // A place is emptied for each trial, so it is as narrow as can be, and holds nothing but what the job has
  // made.
  std::vector<std::string> places_made_outside() const {
    const std::vector<Path> tops = made_outside();
    std::set<std::string> places;
    for (Path top : tops) {
      if (files_below(top).empty() || has_wildcards(top.native())) continue;
      std::error_code error;
      const std::filesystem::directory_iterator siblings(top.parent_path(), error);
      const bool is_alone = std::all_of(begin(siblings), end(siblings), [&](const auto& entry) {
        return std::ranges::count(tops, entry.path()) > 0;
      });
      if (is_alone && (tops.size() > 1 || !std::filesystem::is_directory(top, error)))
        top = top.parent_path();
      // A name with a number in it may be another in the next run.
      for (std::vector<Path> inner;
           (inner = expand_glob(top, "*")).size() == 1 && std::filesystem::is_directory(inner[0], error) &&
           PathShape(inner[0].filename()).numbers.empty() && expand_glob(top, ".[!.]*").empty();)
        top = inner[0];
      places.insert(top);
    }
    return places.size() <= most_places_outside ? std::vector(places.begin(), places.end())
                                                : std::vector<std::string>();
  }

  // What the job has put where the next try is to start afresh.
  void remove_what_was_made_outside(const Start& tried) const {
    std::vector<Path> places(start_.outside.begin(), start_.outside.end());
    for (const std::string& name : start_.hidden) {
      if (std::error_code error; !tried.hidden.contains(name))
        places.push_back(std::filesystem::weakly_canonical(source_ / name, error));
    }
    for (const Path& made : made_outside()) {
      if (std::ranges::any_of(places, [&](const Path& place) {
            return !place.empty() && (is_within(made, place) || is_within(place, made));
          }))
        remove_tree(made);
    }
  }

  const Scenario& scenario_;
  const LearnOptions& options_;
  const Path source_;
  FirstRun run_;
  Path recorder_;
  Start start_;
  std::optional<Start> good_;  // The last with which the job completed.
  FileNames needed_;           // It failed without these.
  FileNames tried_;
  bool may_adopt_ = true;
};

}  // namespace

Observation observe(Testbed& testbed, const Scenario& scenario, RunPlan plan) {
  Workspace& workspace = testbed.workspace();
  const Path journal = new_file_in_store(workspace, "journal-clean");
  plan.options.journal = journal;
  plan.options.verify_journal = plan.options.record_file_calls = plan.options.is_learning = true;
  const Stage stage = plan.stage;
  Observation seen{testbed.run(scenario, std::move(plan))};
  if (is_present(journal)) seen.journal_file = journal;
  if (stage != Stage::baseline) remove_tree(bytes_file_of(journal));
  seen.snapshot = take_snapshot(seen.history, workspace);
  return seen;
}

bool names_outputs(const Scenario& scenario) {
  size_t of_ranks = 0;
  for (const std::string& pattern : scenario.expect.ranks_agree.files)
    of_ranks += for_each_rank(pattern, scenario.job).size();
  return scenario.job.outputs.size() > of_ranks || !scenario.job.state_outputs.empty();
}

FirstRun make_first_run(const Scenario& scenario, const LearnOptions& options) {
  return FirstRunner(scenario, options).run();
}

}  // namespace derail
