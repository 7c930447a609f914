#include "derail/scenarios/learn/learner.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/checkpoint/storage/stored_content.h"
#include "derail/core/paths.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/differences.h"
#include "derail/scenarios/engine/compare_rules.h"
#include "derail/scenarios/engine/noise.h"
#include "derail/scenarios/learn/missed_paths.h"
#include "derail/scenarios/learn/resume_flags.h"
#include "derail/scenarios/learn/unread_saves.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

constexpr int runs_to_adapt = 6;

std::set<std::string> shapes_restored_in(const History& run) {
  std::set<std::string> shapes;
  for (const std::string& file : files_restored_in(run)) shapes.insert(PathShape(file).shape);
  return shapes;
}

}  // namespace

Learner::Learner(Scenario scenario, LearnOptions options, ScenarioResult& result)
    : original_(scenario),
      given_(std::move(scenario)),
      options_(std::move(options)),
      result_(result),
      earlier_judgement_(result.judgement) {
  given_.job.guards_buckets = true;
}

void Learner::announce(const std::string& stage) const {
  if (options_.on_stage) options_.on_stage(stage);
}

bool Learner::accept(const History& history) {
  Judgement& judgement = result_.judgement;
  const auto failure = baseline_failure(given_, history);
  const auto limitations = history.all<Limitation>();
  if (was_interrupted()) {
    judgement.doubt(FindingKind::not_checked, "derail was interrupted before any fault was tried");
  } else if (first_seen_.journal_file().empty()) {
    judgement.doubt(FindingKind::not_checked,
                    "the job's files cannot be watched, because this system denies ptrace");
  } else if (history.outcome() == Outcome::timed_out && is_out_of_time()) {
    return false;
  } else if (failure) {
    const auto blind = std::ranges::find_if(limitations, [](const auto& one) { return one->is_blind_spot; });
    blind != limitations.end() && history.outcome() == Outcome::completed
        ? judgement.doubt(FindingKind::not_checked, (*blind)->text)
        : judgement.doubt(
              FindingKind::baseline_failed,
              "without any fault, " + *failure +
                  advice_on_missed_path(history, given_.job.source, testbed().workspace().folder()));
  } else {
    return true;
  }
  if (!history.events.empty()) result_.runs.baseline = history;
  return false;
}

bool Learner::is_out_of_time() {
  if (!has_passed(options_.deadline)) return false;
  result_.judgement.doubt(options_.when_out_of_time,
                          "the budget ran out before any fault was tried; allow at least ten times what a "
                          "run without faults takes");
  return true;
}

// Each experiment sees the job as the first run did, since what has been learned so far may be wrong.
Scenario Learner::scenario_for_experiments() const {
  Scenario scenario = given_;
  Job& job = scenario.job;
  job.storage = {};
  job.checkpoints.insert(job.checkpoints.end(), first_.outside.begin(), first_.outside.end());
  first_timing_.set_time_outs(job, 1);
  if (options_.deadline && !is_concluded_)
    job.timeout = std::min(job.timeout.value_or(forever),
                           std::max(*options_.deadline - Clock::now(), Duration()) + first_timing_.whole);
  return scenario;
}

History Learner::resume_from(const Timeline& timeline, const Cut& cut, const Path& import_recorder) {
  TrialSpec spec{.scenario = scenario_for_experiments(), .timeline = &timeline, .cut = cut};
  spec.import_recorder = import_recorder;
  spec.records_file_accesses = false;
  spec.scenario.expect = {};
  spec.scenario.then.clear();
  spec.scenario.job.faults = {fault_at(timeline, cut, name_of(FaultType::kill), {})};
  RunPlan plan = plan_trial({}, spec);
  plan.options.has_saved = plan.options.record_file_calls = plan.options.is_learning = true;
  plan.options.patience_with_peers = Duration::zero();
  Observation resumed{execute_trial(testbed(), spec, std::move(plan))};
  resumed.snapshot = take_snapshot(resumed.history, testbed().workspace());
  share_large_files(first_seen_.snapshot(), resumed.snapshot);
  resumed_.emplace(resumed, testbed().workspace());
  return std::move(resumed.history);
}

// Nothing but the steps between them may tell a database's commits apart. These are the ones amid training.
std::vector<Save> Learner::saves_by_likeliest_steps(Timeline run) const {
  const std::vector<ProgressGuess> guesses = guess_progress_in(run.history);
  if (guesses.empty()) return {};
  read_steps(run.history, &run.journal, guesses[0].pattern);
  mark_saves(run, layout_where_given(run.history, {}));
  std::erase_if(run.saves, [&](const Save& save) {
    return !save.has_data || !run.steps[save.begin] || save.begin >= run.last_step_at;
  });
  return run.saves;
}

// From the last save but one: that leaves the job something to do, and shows most clearly whether it starts
// over.
void Learner::resume_once() {
  Workspace& workspace = testbed().workspace();
  Timeline timeline{"", first_seen_.journal(), first_seen_.history()};
  const auto store_once = [&journal = timeline.journal](size_t operations, const Path& snapshot) {
    move_bytes_to_snapshot(journal, state_at(journal, {operations}), snapshot);
  };
  store_once(timeline.journal.operations.size(), first_seen_.snapshot());
  const SaveLayout layout = layout_where_given(timeline.history, {});
  mark_saves(timeline, layout);
  std::vector<Save> saves = layout.is_in_place ? saves_by_likeliest_steps(timeline) : std::vector<Save>();
  if (saves.empty()) saves = timeline.saves;
  std::erase_if(saves, [](const Save& save) { return !save.has_data; });
  if (saves.empty()) return;
  announce("resuming once, to see what the job reads");
  const size_t chosen = saves.size() - std::min<size_t>(saves.size(), 2);
  const bool records_imports = options_.install_import_recorder && !first_.has_failed_with_recorder;
  History resumed =
      resume_from(timeline, {saves[chosen].end},
                  records_imports ? options_.install_import_recorder(testbed(), &timeline) : Path());
  has_resumed_with_recorder_ = records_imports && resumed.outcome() == Outcome::completed;
  if (resumed.outcome() == Outcome::failed && !was_interrupted() && !has_passed(options_.deadline)) {
    const std::string failure = baseline_failure(given_, resumed).value_or("it failed");
    resumed = resume_from(timeline, {saves[chosen].end});
    if (resumed.outcome() == Outcome::completed)
      result_.judgement.doubt(
          FindingKind::not_confirmed,
          "a resume from a complete save failed once, and not when it was repeated: " + failure);
  }
  const auto has_gone_on = [&](const History& run) {
    return has_skipped_training(timeline.history, run, files_restored_in(run));
  };
  const auto try_instead = [&](const Save& save, const std::function<bool(const History&)>& is_better) {
    if (was_interrupted() || has_passed(options_.deadline)) return;
    const std::optional<StoredObservation> known = resumed_;
    resumed = {};
    if (!is_better(resume_from(timeline, {save.end}))) resumed_ = known;
  };
  const auto has_read = [](const History& run) { return !files_restored_in(run).empty(); };
  // What looked like a save may have been none, or the job may have removed its saves as it ended.
  if (!has_read(resumed) && chosen + 1 < saves.size()) {
    try_instead(saves.back(), has_read);
  } else if (saves.size() / 2 < chosen && resumed.outcome() == Outcome::completed && !has_gone_on(resumed)) {
    const std::set<std::string> read = shapes_restored_in(resumed);
    try_instead(saves[saves.size() / 2], [&](const History& run) {
      return has_gone_on(run) && !std::ranges::includes(read, shapes_restored_in(run));
    });
  }
  workspace.reset();
  build_crash_state(timeline, {saves[0].end});
  first_save_ = take_snapshot(splice(timeline, {saves[0].end}, {}, {}), workspace);
  store_once(saves[0].end, first_save_);
}

bool Learner::begin() {
  first_ = {};
  has_resumed_with_recorder_ = false;
  first_ = make_first_run(given_, options_);
  if (before_change_ && baseline_failure(given_, first_.seen.history) && !was_interrupted() &&
      !has_passed(options_.deadline)) {
    why_noise_stays_ = "the job fails with recorded entropy, or while its state is watched";
    given_ = *std::exchange(before_change_, std::nullopt);
    may_adapt_ = false;
    return begin();
  }
  first_seen_ = {first_.seen, testbed().workspace()};
  const bool is_usable = accept(first_.seen.history) && !is_out_of_time();
  if (first_.seen.history.events.empty()) return false;
  first_timing_ = {};
  first_timing_.learn(std::exchange(first_.seen, {}).history);
  baseline_.stored_bytes = is_usable ? std::make_shared<const StoredBytes>(first_seen_.journal()) : nullptr;
  if (is_usable) resume_once();
  analyse();
  if (!is_usable) return false;
  if (learned_.has_saves) return !is_out_of_time();
  return conclude();
}

std::vector<std::string> Learner::add_clean_run(std::shared_ptr<const WarmPlan> warm) {
  announce(is_concluded_ ? "another run without faults, to see whether that has changed"
                         : fmt::format("second baseline run{}", warm ? ", warm" : ""));
  Scenario scenario = scenario_for_experiments();
  if (is_measuring_) scenario.job.checkpoints = baseline_.scenario.job.checkpoints;
  RunPlan plan{Stage::second_baseline, options_for(scenario, Stage::second_baseline, {}),
               folder_of(options_.folder, Stage::second_baseline)};
  plan.options.warm = std::move(warm);
  plan.options.stored_bytes = baseline_.stored_bytes;
  if (is_measuring_) plan.options.state = StateWatch{.records = true};
  if (given_.expect.exact_state && plan.options.state) {
    plan.options.state->compares_clean_runs = true;
    plan.options.state->references = {state_folder_of(first_seen_.journal_file())};
  }
  Observation seen = observe(testbed(), scenario, std::move(plan));
  later_failure_ = baseline_failure(given_, seen.history);
  if (later_failure_) {
    failed_run_ = std::move(seen.history);
    return {*later_failure_};
  }
  const bool leaks = !seen.history.all<Leaked>().empty();
  share_large_files(first_seen_.snapshot(), seen.snapshot);
  later_runs_.emplace_back(std::exchange(seen, {}), testbed().workspace());
  analyse();
  std::vector<std::string> differences = differences_between_clean_runs();
  if (timeline_.history.all<Leaked>().empty() == leaks)
    differences.emplace_back("only one of them leaves something behind");
  return differences;
}

std::vector<std::string> Learner::differences_between_clean_runs() const {
  const Runs& clean = baseline_.clean;
  if (!clean.baseline || !clean.second_baseline) return {};
  return differences_between(*clean.baseline, *clean.second_baseline, baseline_.scenario.expect);
}

// With one more run, which is watched. False if its state cannot be seen.
bool Learner::measure_spread() {
  const auto add_spread = [&, learned = baseline_.scenario] {
    History history = later_runs_.back().history();
    read_steps(history, nullptr, learned.job.progress);
    spread_ = std::max(spread_, spread_between(learned, testbed().workspace(), timeline_.history, history,
                                               first_seen_.snapshot(), later_runs_.back().snapshot()));
  };
  add_spread();
  if (spread_ == 0) return false;
  announce("they still differ, so their spread is measured");
  is_measuring_ = true;
  add_clean_run();
  is_measuring_ = false;
  if (std::exchange(later_failure_, std::nullopt)) {
    why_noise_stays_ = "the job fails while its state is watched";
    return false;
  }
  add_spread();
  why_noise_stays_ = why_state_is_unseen(later_runs_.back().history()).value_or("");
  return why_noise_stays_.empty();
}

bool Learner::adapt_to_noise() {
  const bool has_time =
      !options_.deadline || *options_.deadline - Clock::now() > runs_to_adapt * baseline_.timing.whole;
  if (!may_adapt_ || !has_time || later_failure_ || was_interrupted() ||
      differences_between_clean_runs().empty())
    return false;
  const Scenario before = given_;
  if (!given_.job.entropy) {
    announce("the clean runs differ, so they are made again with the same entropy");
    record_entropy(given_);
    if (learned_.roles) known_clocks_ = learned_.roles->clocks;
  } else if (may_be_noisy(given_)) {
    if (!measure_spread()) return false;
    allow_noise(given_, spread_);
    given_.job.checkpoints =
        baseline_.scenario.job.checkpoints;  // The watcher has to know them from the start.
  } else {
    return false;
  }
  before_change_ = before;
  result_.judgement = earlier_judgement_;
  later_runs_.clear();
  resumed_.reset();
  first_save_.clear();
  return true;
}

bool Learner::make_clean_runs() {
  while (begin()) {
    add_clean_run();
    if (!adapt_to_noise()) return true;
  }
  return false;
}

void Learner::drop_last_clean_run() {
  if (!later_failure_) later_runs_.pop_back();
}

void Learner::report() {
  // No summary shows the file calls, which may be very many.
  std::ranges::copy_if(timeline_.history.events, std::back_inserter(result_.runs.baseline.emplace().events),
                       [](const Event& event) { return !std::holds_alternative<FileCalled>(event.data); });
  result_.profile = describe_learned_facts(given_, baseline_, learned_);
  const History none;
  const std::optional<History>& second = baseline_.clean.second_baseline;
  for (JobProfile::Fact& fact : describe_noise(original_, given_, spread_, second ? *second : none))
    result_.profile.facts.push_back(std::move(fact));
  for (const auto& [stage, history] : {std::pair(Stage::baseline, &baseline_.clean.baseline),
                                       std::pair(Stage::second_baseline, &baseline_.clean.second_baseline)}) {
    if (*history && !options_.folder.empty()) write_history(**history, folder_of(options_.folder, stage));
  }
}

// Only the user can say whether such a file is a checkpoint, or a copy of the best model.
void Learner::try_unread_save() {
  const UnreadSave save =
      find_unread_save(first_seen_.load(), {learned_.files_read.begin(), learned_.files_read.end()});
  if (save.file.empty() || CompareRules{0, given_.expect.ignore}.ignores(save.file)) return;
  const std::optional<StoredObservation> known = resumed_;
  Timeline timeline{"", first_seen_.journal(), first_seen_.history()};
  mark_saves(timeline, {});
  announce("resuming once more, to see whether the job reads " + save.file);
  const bool was_read = files_restored_in(resume_from(timeline, {save.operations})).contains(save.file);
  resumed_ = known;
  if (was_read) return;
  result_.judgement.doubt(
      FindingKind::not_checked,
      fmt::format(
          "the job writes {0}, which is as large as its checkpoint, between its saves, and a resume from "
          "there does not read it. If that is a checkpoint, its progress is lost; if not, say --ignore {0}",
          save.file));
}

// A plain loop is found at its first save, so only a second run sees how it begins.
void Learner::find_held_numbers() {
  const std::vector<double> sought = learned_.roles ? learned_.roles->changed_numbers : std::vector<double>();
  if (sought.empty() || was_interrupted()) return;
  announce("one more run, to see which numbers beside the weights are state");
  const auto watch = [&] {
    Scenario scenario = scenario_for_experiments();
    scenario.job.checkpoints = baseline_.scenario.job.checkpoints;
    RunPlan plan{Stage::second_baseline, options_for(scenario, Stage::second_baseline, {})};
    plan.options.state =
        StateWatch{.records = true, .sought_numbers = sought, .tolerance = given_.expect.tolerance};
    return testbed().run(scenario, std::move(plan));
  };
  History run = watch();
  if (std::ranges::any_of(run.all<StateCompared>(), [](const auto& one) { return !one->step; }))
    run = watch();
  for (const auto result : run.all<StateCompared>()) {
    for (const StatePart& part : result->parts) held_numbers_.insert(sought.at(std::stoul(part.id)));
  }
  analyse();
}

bool Learner::conclude() {
  if (later_failure_ && !accept(failed_run_)) return false;
  find_held_numbers();
  const std::vector<Role>& roles = given_.job.roles;
  const bool needs_a_flag =
      learned_.has_saves && learned_.files_read.empty() && resumed_ &&
      resumed_->history().outcome() == Outcome::completed &&
      std::ranges::none_of(roles, [](const Role& role) { return role.has_own_resume(); });
  if (needs_a_flag && !has_passed(options_.deadline))
    learned_.resume_flags = find_resume_flags(testbed(), baseline_);
  if (learned_.has_saves && !was_interrupted()) try_unread_save();
  is_concluded_ = true;
  report();
  judge_learned_facts(given_, baseline_, timeline_, learned_, result_.judgement);
  if (!why_noise_stays_.empty())
    result_.judgement.warn(FindingKind::not_checked,
                           "the noise was not allowed for, since " + why_noise_stays_);
  return learned_.has_saves && learned_.unnamed_place.empty();
}

bool Learner::recheck_baseline() {
  const auto standard = [&] {
    const Job& job = baseline_.scenario.job;
    return std::tuple(job.outputs, job.state_outputs, job.records, baseline_.scenario.expect.ignore,
                      learned_.is_regular, differences_between_clean_runs().size());
  };
  const auto before = standard();
  add_clean_run();
  if (later_failure_ || was_interrupted()) return false;
  report();
  if (standard() == before) return false;
  Judgement anew;
  judge_learned_facts(given_, baseline_, timeline_, learned_, anew);
  std::vector<Finding>& findings = result_.judgement.findings;
  for (Finding& finding : anew.findings) {
    const auto is_same = [&](const Finding& known) {
      return known.kind == finding.kind && known.severity == finding.severity;
    };
    if (std::ranges::none_of(findings, is_same)) findings.push_back(std::move(finding));
  }
  return true;
}

}  // namespace derail
