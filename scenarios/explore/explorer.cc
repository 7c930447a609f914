#include "derail/scenarios/explore/explorer.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/explore/account.h"
#include "derail/scenarios/explore/confirm.h"
#include "derail/scenarios/explore/lost_progress.h"
#include "derail/scenarios/explore/points.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

using State = Trial::State;

constexpr int most_default_slots = 16;

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

Scenario plain_scenario(const Scenario& given) {
  Scenario scenario{given.name, given.job};
  scenario.setup = given.setup;
  scenario.then = given.then;
  scenario.job.faults.clear();
  scenario.job.restart = RestartPolicy::group;
  scenario.job.relaunch.reset();
  scenario.expect = {
      .same_as_baseline = true, .tolerance = given.expect.tolerance, .ignore = given.expect.ignore};
  return scenario;
}

// The other expectations are about the file's own faults, which go with them.
void warn_of_unused_keys(const Scenario& given, Judgement& judgement) {
  const Expectations& expect = given.expect;
  const Agreement& agreement = expect.ranks_agree;
  std::vector<std::string> keys;
  if (given.baseline) keys.emplace_back("`baseline`");
  if (!expect.values.empty()) keys.emplace_back("`values`");
  if (agreement.all_values || !agreement.values.empty() || !agreement.files.empty())
    keys.emplace_back("`ranks_agree`");
  if (!expect.files.empty()) keys.emplace_back("`files`");
  if (!expect.output.empty()) keys.emplace_back("`output`");
  if (!keys.empty())
    judgement.warn("not-checked", fmt::format("only `derail run` checks the file's {}", join(keys)));
}

void remove_trials(const Path& folder) {
  for (const Path& trial : expand_glob(folder, "trials/*")) remove_results(trial);
  std::error_code ignored;
  fs::remove(folder / "trials", ignored);
}

class Explorer {
 public:
  Explorer(const Scenario& scenario, const ExploreOptions& options, ScenarioResult& result)
      : options_(options),
        result_(result),
        subject_{plain_scenario(scenario)},
        testbed_(subject_.scenario.job, options.report_folder) {}

  void run() {
    if (!run_baselines()) return;
    const int slots = choose_slots();
    plan_first_trials();
    work(slots);
    // A slot is a mount of its own, so a rename into it from elsewhere fails there, and may not outside.
    for (Trial& trial : trials_) {
      if (slots > 1 && trial.result.has_crossed_mounts && trial.result.error() != nullptr)
        queue_.emplace(trial.priority, &trial);
    }
    work(1);
    for (Trial& trial : trials_) {
      if (trial.twin == nullptr || trial.twin->state != State::done) continue;
      trial.state = State::identical;
      trial.result = trial.twin->result;
      trial.result.is_ahead = false;
    }
    if (first_ != nullptr) find_lost_progress(subject_, trials_, timelines_, *first_);
    const std::vector<Bug> bugs = find_bugs(trials_, subject_.naming);
    if (!bugs.empty()) announce(fmt::format("replaying {}", counted(std::ssize(bugs), "finding")));
    Judgement& judgement = result_.judgement;
    for (Finding& finding : confirm(bugs, subject_, testbed_, options_.folder))
      judgement.findings.push_back(std::move(finding));
    if (was_interrupted())
      judgement.doubt("not-checked", "derail was interrupted before it had tried everything");
    Exploration& exploration = result_.exploration.emplace(tally(trials_));
    exploration.slots = slot_count_;
    judge_coverage(trials_, exploration, options_.families, judgement);
  }

 private:
  void announce(const std::string& stage) const {
    if (options_.on_stage) options_.on_stage(stage);
  }

  Path new_journal() { return testbed_.workspace().store() / fmt::format("journal-{}", journals_++); }

  // Nothing if the run is no use.
  std::optional<Timeline> run_baseline(Stage stage) {
    announce(stage == Stage::baseline ? "baseline run, without faults" : "second baseline run");
    RunPlan plan{stage, options_for(subject_.scenario, stage, nullptr), folder_of(options_.folder, stage)};
    const Path journal = plan.options.journal = new_journal();
    plan.options.verify_journal = stage == Stage::baseline;
    fs::create_directories(journal.parent_path());
    const History& history =
        (stage == Stage::baseline ? subject_.clean.baseline : subject_.clean.second_baseline)
            .emplace(testbed_.run(subject_.scenario, std::move(plan)));
    result_.runs.baseline = history;
    Judgement& judgement = result_.judgement;
    const auto failure = baseline_failure(subject_.scenario, history);
    const auto limitations = history.all<Limitation>();
    if (was_interrupted()) {
      judgement.doubt("not-checked", "derail was interrupted before any fault was tried");
    } else if (!is_present(journal)) {
      judgement.doubt("not-checked", "the job's files cannot be watched, because this system denies ptrace");
    } else if (failure) {
      const bool is_blind = std::any_of(limitations.begin(), limitations.end(), [&](const auto& one) {
        return one->text == *failure && one->is_blind_spot;
      });
      is_blind ? judgement.doubt("not-checked", *failure)
               : judgement.doubt("baseline-failed", "without any fault, " + *failure);
    } else {
      for (const auto limitation : limitations) {
        if (stage == Stage::baseline) judgement.warn("not-checked", limitation->text);
      }
      pace_.learn(history);
      return Timeline{"", read_journal(journal), history};
    }
    return std::nullopt;
  }

  bool run_baselines() {
    std::optional<Timeline> first = run_baseline(Stage::baseline);
    if (!first) return false;
    Timeline& baseline = timelines_.emplace_back(std::move(*first));
    const auto& operations = baseline.journal.operations;
    if (std::any_of(operations.begin(), operations.end(), is_saving)) {
      const std::optional<Timeline> second = run_baseline(Stage::second_baseline);
      if (!second) return false;
      remove_tree(second->journal.bytes);
      subject_.naming = Naming(baseline.journal, second->journal);
    }
    find_saves(baseline, subject_.naming);
    subject_.stride = longest_stride(baseline.history);
    judge_baselines(subject_, baseline, result_.judgement);
    return std::any_of(baseline.saves.begin(), baseline.saves.end(),
                       [](const Save& save) { return save.has_data; });
  }

  int choose_slots() {
    const int cores = core_count();
    const int tasks = static_cast<int>(tasks_of(subject_.scenario.job).size());
    slot_count_ =
        options_.jobs > 0 ? options_.jobs : std::clamp(cores / tasks, std::min(cores, 2), most_default_slots);
    const auto shared = shared_resource(subject_, timelines_.front().journal);
    if (slot_count_ > 1 && (shared || !testbed_.workspace().has_slots())) {
      slot_count_ = 1;
      announce(shared ? fmt::format("one trial at a time, since every run uses {}", *shared)
                      : "one trial at a time, since mount namespaces cannot keep them apart here");
    }
    pace_.set_time_outs(subject_.scenario.job, (slot_count_ * tasks + cores - 1) / cores);
    return slot_count_;
  }

  void add(std::vector<Trial> trials) {
    for (Trial& planned : trials) {
      Trial& trial = trials_.emplace_back(std::move(planned));
      trial.folder = options_.folder / "trials" / std::to_string(trial.number = trials_.size());
      if (trial.state == State::waiting) queue_.emplace(trial.priority, &trial);
    }
  }

  void add_points_of(const Timeline& timeline) {
    const bool is_first = first_ == nullptr;
    if (is_first) first_ = &timeline;
    add(plan_states(subject_, timeline, options_.families, is_first));
    if (is_first) add(plan_live(subject_, timeline, options_.families, pace_));
  }

  void plan_first_trials() {
    announce("trying faults");
    const Timeline& baseline = timelines_.front();
    if (!baseline.history.all<Leaked>().empty()) add({{.live = std::vector<Fault>()}});
    std::vector<Trial> orders = plan_orders(baseline, pace_);
    orders_pending_ = orders.size();
    if (orders.empty()) return add_points_of(baseline);
    subject_.order = orders[0].live.value_or(std::vector<Fault>());
    add(std::move(orders));
  }

  // The trial whose state is the same, if one has been started.
  const Trial* find_twin(Trial& trial) {
    if (trial.live) return nullptr;
    const Timeline& timeline = *trial.timeline;
    const uint64_t print = fingerprint(timeline.journal, state_at(timeline.journal, trial.cut));
    const auto& roles = subject_.scenario.job.roles;
    const bool falls_back = std::any_of(roles.begin(), roles.end(),
                                        [](const Role& role) { return !role.resume_command.empty(); }) &&
                            !has_saved(timeline, trial.cut);
    // Where it resumes shows only once it has reported a step.
    const bool has_stepped = timeline.attempt > 0 || timeline.steps[timeline.index_of(trial.cut)];
    const Trial* first =
        states_
            .try_emplace({timeline.attempt > 0 ? &timeline : nullptr, print, falls_back, has_stepped}, &trial)
            .first->second;
    return first != &trial && trial.journal_title.empty() ? first : nullptr;
  }

  void start(Trial& trial, Slots& slots) {
    trial.twin = find_twin(trial);
    if (trial.twin != nullptr) return note_done(false);
    trial.state = State::running;
    const Path journal = trial.journal_title.empty() ? Path() : new_journal();
    slots.start(
        [&] {
          try {
            return encode(run_trial(testbed_, subject_, trial, journal));
          } catch (const std::runtime_error& error) {
            return encode(TrialResult{{{"not-checked", Severity::inconclusive,
                                        fmt::format("derail could not do its work: {}", error.what())}}});
          }
        },
        [this, &trial, journal](const std::string& answer) {
          finish(trial, decode_result(answer), journal);
        });
  }

  void finish(Trial& trial, TrialResult result, const Path& journal) {
    trial.state = State::done;
    trial.result = std::move(result);
    const bool has_failed = trial.result.error() != nullptr && trial.result.has_landed;
    if (!journal.empty() && !has_failed && is_present(journal)) {
      Timeline timeline = timeline_of(subject_, trial, journal);
      // A run that had to fall back on `command` is two attempts in one journal.
      if (std::ssize(timeline.history.all<Restarted>()) == timeline.attempt) {
        const Timeline& added = timelines_.emplace_back(std::move(timeline));
        if (added.attempt > 0)
          states_[{&added, fingerprint(added.journal, state_at(added.journal, {})), false, true}] = &trial;
        if (trial.live) orders_[trial.number] = &added;
        if (!trial.live) add_points_of(added);
      }
    }
    if (trial.live && !trial.journal_title.empty() && orders_pending_ > 0 && --orders_pending_ == 0) {
      if (orders_.empty()) add_points_of(timelines_.front());
      for (const auto& [number, timeline] : orders_) add_points_of(*timeline);
    }
    if (!has_failed) remove_results(trial.folder);
    note_done(has_failed && !trial.is_reference);
  }

  void note_done(bool has_failed) {
    ++done_;
    failed_ += has_failed ? 1 : 0;
    if (options_.on_progress) options_.on_progress(done_, started_ + std::ssize(queue_), failed_);
  }

  void work(int count) {
    Slots slots(testbed_.workspace(), count);
    while (!was_interrupted()) {
      // The runs with held ranks are baselines of a kind, and take place whatever the budget.
      const bool has_time = !options_.budget || Clock::now() < start_ + *options_.budget;
      if (!queue_.empty() && slots.has_room() && (has_time || queue_.begin()->second->timeline == nullptr)) {
        ++started_;
        start(*queue_.extract(queue_.begin()).mapped(), slots);
      } else if (slots.is_idle()) {
        return;
      } else {
        slots.wait();
      }
    }
  }

  const ExploreOptions& options_;
  ScenarioResult& result_;
  const Clock::time_point start_ = Clock::now();
  Subject subject_;
  Testbed testbed_;
  Pace pace_;
  int slot_count_ = 1;
  int journals_ = 0;
  std::deque<Timeline> timelines_;   // The baseline's comes first.
  const Timeline* first_ = nullptr;  // The first one that is explored.
  size_t orders_pending_ = 0;
  std::map<size_t, const Timeline*> orders_;  // By the place of their trials.
  std::deque<Trial> trials_;
  std::multimap<int, Trial*> queue_;
  std::map<std::tuple<const Timeline*, uint64_t, bool, bool>, const Trial*> states_;
  int64_t started_ = 0;
  int64_t done_ = 0;
  int64_t failed_ = 0;
};

}  // namespace

const std::vector<std::pair<std::string, FaultFamily>>& fault_families() {
  using enum FaultFamily;
  static const std::vector<std::pair<std::string, FaultFamily>> families = {
      {"kill", kill}, {"power-loss", power_loss}, {"disk-full", disk_full}, {"preempt", preempt}};
  return families;
}

const std::string& name_of(FaultFamily family) { return fault_families()[static_cast<size_t>(family)].first; }

ScenarioResult explore(const Scenario& scenario, const ExploreOptions& options) {
  const Clock::time_point start = Clock::now();
  ScenarioResult result{.name = scenario.name, .grace = scenario.job.grace};
  try {
    for (const Stage stage : {Stage::baseline, Stage::second_baseline})
      remove_results(folder_of(options.folder, stage));
    for (const Path& finding : expand_glob(options.folder, "finding-*")) remove_results(finding);
    remove_trials(options.folder);
    Explorer(scenario, options, result).run();
    warn_of_unused_keys(scenario, result.judgement);

    remove_trials(options.folder);
  } catch (const std::runtime_error& error) {
    result.judgement.doubt("not-checked", fmt::format("derail could not do its work: {}", error.what()));
  }
  if (!result.exploration) result.exploration.emplace();
  std::vector<Finding>& findings = result.judgement.findings;
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& left, const Finding& right) { return left.severity > right.severity; });
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
