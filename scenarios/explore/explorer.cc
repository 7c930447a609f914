#include "derail/scenarios/explore/explorer.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <array>

#include "derail/core/ranges.h"
#include "derail/core/system.h"
#include "derail/core/text.h"
#include "derail/scenarios/engine/any_fault.h"
#include "derail/scenarios/explore/cold_sample.h"
#include "derail/scenarios/explore/confirm.h"
#include "derail/scenarios/explore/coverage.h"
#include "derail/scenarios/explore/live_faults.h"
#include "derail/scenarios/explore/node_report.h"
#include "derail/scenarios/explore/signal_report.h"
#include "derail/scenarios/explore/trial_scheduler.h"
#include "derail/scenarios/learn/learner.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

bool has_passed_its_trial(const Trial& trial) { return trial.is_known() && trial.result->error() == nullptr; }

// Whether the one real kill has failed where the state that was built for the same moment has not.
bool does_a_real_kill_differ(const std::deque<Trial>& trials) {
  return std::ranges::any_of(trials, [&](const Trial& real) {
    if (!real.live || real.family != FaultFamily::kill || real.is_a_partial_kill() || !real.is_at_a_call() ||
        !real.is_known() || has_passed_its_trial(real))
      return false;
    const bool is_after = real.live->back().when.file.value_or(FileTrigger()).is_after;
    const Trial* before = nullptr;
    for (const Trial& built : trials) {
      const bool is_earlier = built.timeline == real.timeline && built.is_plain_crash() && built.is_known() &&
                              !built.cut.bytes &&
                              built.cut.operations < real.cut.operations + (is_after ? 1 : 0);
      if (is_earlier && (before == nullptr || built.cut.operations > before->cut.operations)) before = &built;
    }
    return before != nullptr && has_passed_its_trial(*before) &&
           real.result->error()->reason != Reason::over_the_limit;
  });
}

// Whether a clean run could still show that what the trial found is not the fault's doing.
bool depends_on_the_baseline(const Trial& trial) {
  return trial.state == Trial::State::done &&
         std::ranges::any_of(trial.result->findings, [](const Finding& finding) {
           return finding.kind == FindingKind::diverged || finding.kind == FindingKind::lost_progress ||
                  finding.kind == FindingKind::records_differ || finding.reason == Reason::unproven_resume;
         });
}

// Then no state is lost on the way back.
bool is_a_bad_save(const Bug& bug) {
  const std::array troubles = {FaultFamily::io_error, FaultFamily::raise, FaultFamily::overlap};
  return bug.cause == Bug::Cause::other_fault &&
         (contains(troubles, bug.family) || bug.trials[0]->changes_nodes() ||
          bug.trials[0]->is_a_partial_kill());
}

class Explorer {
 public:
  Explorer(const Scenario& scenario, const ExploreOptions& options, ScenarioResult& result)
      : given_(scenario),
        options_(options),
        result_(result),
        deadline_(options.budget ? std::optional(Clock::now() + *options.budget) : std::nullopt),
        learner_(scenario,
                 {options.report_folder,
                  options.folder,
                  deadline_,
                  options.on_stage,
                  {},
                  [&](Testbed& testbed, const Timeline* resumed_from) {
                    return WarmStart::install_recorder(testbed, scenario.job, options, resumed_from);
                  }},
                 result),
        baseline_(learner_.baseline()) {}

  void run() {
    if (!learn()) return;
    std::string why_one;
    slots_ = choose_slots(baseline_, learner_.timeline().journal, learner_.testbed().workspace(),
                          options_.jobs, why_one);
    announce(why_one.empty() ? "trying faults" : "trying faults, one trial at a time since " + why_one);
    if (slots_ > 1) learner_.testbed().workspace().reset();  // What the last run has left may be large.
    RememberedPasses passes(given_, baseline_, learner_.testbed().workspace(), options_);
    TrialScheduler scheduler(baseline_, learner_.take_timeline(), options_,
                             {learner_.testbed(), *warm_, passes, slots_});
    scheduler.run(deadline_before_cold_sample());
    if (does_a_real_kill_differ(scheduler.trials())) {
      announce("killing the job for real, since that leaves more than its files");
      scheduler.repeat_with_real_kills();
      scheduler.run(deadline_);
    }
    if (warm_->is_on()) repeat_a_sample_cold(scheduler);
    recheck_baseline(scheduler);
    std::vector<Finding> findings = find_and_confirm(scheduler);
    if (warm_->is_on() && fails_only_when_warm(findings)) {
      go_cold(scheduler, "a trial fails when it is warm, and its cold replays do not");
      findings = find_and_confirm(scheduler);
    }
    explain(findings);
    if (was_interrupted() && passes.is_recording())
      announce("interrupted; the same command goes on from here");
    conclude(scheduler, std::move(findings));
    const auto is_to_come = [](const Trial& trial) { return trial.state <= Trial::State::running; };
    if (!was_interrupted() && std::ranges::none_of(scheduler.trials(), is_to_come)) passes.forget_all();
  }

 private:
  void announce(const std::string& stage) const {
    if (options_.on_stage) options_.on_stage(stage);
  }

  // The second clean run is warm if it can be, and then stands only if it equals the first. Returns how a
  // warm one has differed.
  std::optional<std::string> make_second_clean_run() {
    std::vector<std::string> differences = learner_.add_clean_run(warm_->plan_for_clean_run());
    const auto has_varying_weights = [&] {
      return learner_.learned().roles && learner_.learned().roles->has_varying_weights;
    };
    if (!warm_->is_on() || was_interrupted() || (differences.empty() && !has_varying_weights()))
      return std::nullopt;
    learner_.drop_last_clean_run();
    learner_.add_clean_run();
    if (!differences.empty()) return differences[0];
    return has_varying_weights() ? std::nullopt : std::optional("one of its files does");
  }

  void prepare_warm_start() {
    warm_ = std::make_unique<WarmStart>(learner_.testbed(), baseline_.scenario.job, options_);
    if (learner_.has_failed_with_recorder())
      warm_->give_up("the job failed while its imports were being noted");
    warm_->prepare(baseline_, learner_.timeline(), learner_.has_resumed_with_recorder(), deadline_);
  }

  // A fork gets other entropy than a new process, so with recorded entropy only resumes are warm.
  bool learn() {
    if (!learner_.begin()) return false;
    std::optional<std::string> difference;
    if (baseline_.scenario.job.entropy) {
      learner_.add_clean_run();
    } else {
      prepare_warm_start();
      difference = make_second_clean_run();
    }
    if (learner_.adapt_to_noise()) {
      warm_.reset();
      return learn();
    }
    if (difference) warm_->give_up("a warm baseline differs from the cold one: " + *difference);
    if (!warm_) prepare_warm_start();
    const bool goes_on = learner_.conclude();
    if (goes_on) survey();
    if (options_.on_learned) options_.on_learned(result_.profile);
    return goes_on;
  }

  void survey() {
    const JobProcesses processes = processes_in(learner_.timeline().history);
    const bool wants_lines =
        options_.families.contains(FaultFamily::raise) ||
        (!processes.signals.empty() && options_.families.contains(FaultFamily::preempt)) ||
        (needs_a_line_for_the_loader(processes, learner_.timeline()) &&
         options_.families.contains(FaultFamily::kill));
    survey_processes(baseline_, learner_.testbed(), wants_lines && !was_interrupted());
    add_facts_of_processes(baseline_.processes, result_.profile);
  }

  // The sample gets at most half of the time that is left.
  Deadline deadline_before_cold_sample() const {
    if (!warm_->is_on() || !deadline_) return deadline_;
    const int at_full_speed =
        std::clamp(core_count() / static_cast<int>(process_count_of(baseline_)), 1, slots_);
    const Duration needed = baseline_.timing.whole * warm_->smallest_cold_sample() / at_full_speed;
    return *deadline_ - std::clamp<Duration>((*deadline_ - Clock::now()) / 2, Duration::zero(), needed);
  }

  void go_cold(TrialScheduler& scheduler, const std::string& reason) {
    warm_->give_up(reason);
    scheduler.repeat_all_warm();
    scheduler.run(deadline_);
  }

  void repeat_a_sample_cold(TrialScheduler& scheduler) {
    std::vector<std::pair<const Trial*, TrialResult>> warm_results;
    for (Trial* trial : choose_cold_sample(scheduler.trials(), warm_->smallest_cold_sample())) {
      warm_results.emplace_back(trial, *trial->result);
      trial->must_be_cold = true;
      scheduler.repeat(*trial);
    }
    if (warm_results.empty() || was_interrupted()) return;
    announce(fmt::format("repeating {} of the passes cold", warm_results.size()));
    scheduler.run(deadline_);
    for (const auto& [trial, warm] : warm_results) {
      repeated_cold_ += trial->result->was_warm ? 0 : 1;
      if (!was_interrupted() && !ends_alike(*trial, warm, *trial->result))
        return go_cold(
            scheduler,
            fmt::format("a trial passes with a warm start and ends differently with a cold one ({}: {})",
                        describe(*trial), describe_difference(warm, *trial->result)));
    }
    const int64_t missing = std::ssize(warm_results) - repeated_cold_;
    if (missing > 0 && !was_interrupted())
      result_.judgement.warn(
          FindingKind::not_checked,
          fmt::format("the budget ran out before {} of {} sampled warm passes were repeated cold", missing,
                      warm_results.size()));
  }

  void recheck_baseline(TrialScheduler& scheduler) {
    std::deque<Trial>& trials = scheduler.trials();
    const bool has_failed = std::ranges::any_of(
        trials, [](const Trial& trial) { return trial.is_known() && !has_passed_its_trial(trial); });
    const bool has_warned = std::ranges::any_of(trials, depends_on_the_baseline) && !has_passed(deadline_);
    if ((!has_failed && !has_warned) || was_interrupted()) return;
    const JobProfile known = result_.profile;
    if (!learner_.recheck_baseline()) {
      result_.profile = known;  // The learner's own lacks the processes.
      return;
    }
    add_facts_of_processes(baseline_.processes, result_.profile);
    if (options_.on_learned) options_.on_learned(result_.profile);
    for (Trial& trial : trials) {
      if (!depends_on_the_baseline(trial)) continue;
      // A failure that there is no time to try again is left to its replays.
      if (has_passed_its_trial(trial) && !has_passed(deadline_)) trial.state = Trial::State::waiting;
      scheduler.repeat(trial);
    }
    scheduler.run(deadline_);
  }

  std::vector<Finding> find_and_confirm(TrialScheduler& scheduler) {
    scheduler.merge_waiting();
    bugs_ = find_bugs(scheduler.trials(), baseline_.normalizer);
    remove_findings(options_.folder);
    if (bugs_.empty()) return {};
    if (const auto& failure = learner_.later_failure(); failure && !was_interrupted()) {
      bugs_.clear();
      return {{FindingKind::baseline_failed, Severity::inconclusive,
               "trials have failed, and so has a run without faults that was made afterwards: " + *failure}};
    }
    if (!was_interrupted()) announce(fmt::format("replaying {}", counted(std::ssize(bugs_), "finding")));
    const bool has_room_for_two =
        slots_ > 1 && 2 * std::ssize(tasks_of(baseline_.scenario.job)) <= core_count();
    return confirm(bugs_, baseline_,
                   {learner_.testbed(), baseline_, options_.folder / "trials", has_room_for_two ? 2 : 1},
                   options_.folder, learner_.learned().resume_flags);
  }

  // A failure that its replays do not show may be the fork's doing, or may come only now and then.
  bool fails_only_when_warm(const std::vector<Finding>& findings) {
    for (size_t index = 0; index < bugs_.size() && !was_interrupted(); ++index) {
      const Trial& trial = *bugs_[index].trials[0];
      if (findings[index].severity == Severity::error || !trial.result->was_warm) continue;
      const Trial& tried = trial.duplicate_of != nullptr ? *trial.duplicate_of : trial;
      TrialSpec again = spec_of(baseline_, tried);
      again.folder.clear();
      again.warm = warm_->plan_for(tried);
      if (run_alone(learner_.testbed(), baseline_, again, deadline_).error() != nullptr) return true;
    }
    return false;
  }

  // Of one finding only, since that takes up to ten trials. Bugs come with the broadest cause first.
  void explain(std::vector<Finding>& findings) {
    for (size_t index = 0; index < bugs_.size(); ++index) {
      if (findings[index].kind != FindingKind::diverged || bugs_[index].cause == Bug::Cause::no_fault ||
          is_a_bad_save(bugs_[index]))
        continue;
      announce("looking for the state that is lost");
      return explain_bug(bugs_[index], findings[index], learner_.testbed(), baseline_, deadline_);
    }
  }

  // A temporary file that a framework names at random is nothing that the user can help. Like any replay,
  // this one may come after the budget.
  void ignore_temporary_files_of_libraries(std::deque<Trial>& trials) {
    const auto is_file = [](const Finding& finding) {
      return finding.kind == FindingKind::litter && !finding.subjects.empty();
    };
    const auto first = std::ranges::find_if(trials, [&](const Trial& trial) {
      return trial.is_known() && trial.is_at_a_call() && std::ranges::any_of(trial.result->findings, is_file);
    });
    if (first == trials.end() || was_interrupted()) return;
    TrialSpec spec = replay_of(baseline_, *first);
    spec.folder.clear();
    spec.name_call_sites = true;
    const TrialResult replay = run_alone(learner_.testbed(), baseline_, spec, std::nullopt);
    if (!replay.was_in_a_library) return;
    result_.profile.facts.push_back(
        {"ignored", "temporary files that a kill leaves", "made in " + replay.source});
    const auto shape_of = [&](const Finding& finding) {
      return baseline_.normalizer.shape_of({.path = Path(finding.subjects[0]).filename()});
    };
    const std::string shape = shape_of(*std::ranges::find_if(first->result->findings, is_file));
    const auto is_such = [&](const Finding& finding) {
      return is_file(finding) && shape_of(finding) == shape;
    };
    for (Trial& trial : trials) {
      if (std::ranges::any_of(trial.result->findings, is_such))
        std::erase_if(trial.edit_result().findings, is_such);
    }
  }

  void conclude(TrialScheduler& scheduler, std::vector<Finding> findings) {
    ignore_temporary_files_of_libraries(scheduler.trials());
    Judgement& judgement = result_.judgement;
    judgement.findings.insert(judgement.findings.end(), findings.begin(), findings.end());
    if (was_interrupted())
      judgement.doubt(FindingKind::not_checked, "derail was interrupted before it had tried everything");
    Exploration& exploration = result_.exploration.emplace(tally(scheduler.trials()));
    exploration.slots = slots_;
    exploration.warm_start = warm_->summary();
    exploration.warm_start.repeated_cold = repeated_cold_;
    for (const Trial& trial : scheduler.trials())
      exploration.warm_start.trials +=
          trial.state == Trial::State::done && !trial.is_remembered && trial.result->was_warm ? 1 : 0;
    exploration.plan = scheduler.planner().plan();
    // A shard need not have a point of every fault.
    std::set<FaultFamily> families = options_.families;
    std::erase_if(families, [&](FaultFamily family) {
      if (exploration.tallies.contains(name_of(family))) return false;
      const bool is_passed_over =
          options_.optional_families.contains(family) && !scheduler.planner().has_left_to_others(family);
      if (is_passed_over)
        judgement.confirm(fmt::format("{} does not apply: {}", name_of(family), why_inapplicable(family)));
      return is_passed_over || scheduler.planner().has_left_to_others(family);
    });
    report_signal_answers(scheduler.trials(), baseline_.scenario.job.grace, exploration, judgement);
    report_node_changes(scheduler.trials(), judgement);
    judge_coverage(scheduler.trials(), exploration, families, judgement);
  }

  const Scenario& given_;
  const ExploreOptions& options_;
  ScenarioResult& result_;
  const Deadline deadline_;
  Learner learner_;
  Baseline& baseline_;
  std::unique_ptr<WarmStart> warm_;
  int slots_ = 1;
  int64_t repeated_cold_ = 0;
  std::vector<Bug> bugs_;
};

}  // namespace

ScenarioResult explore(const Scenario& scenario, const ExploreOptions& options) {
  return result_of(scenario, [&](ScenarioResult& result) {
    result.exploration.emplace();
    for (const Stage stage : {Stage::baseline, Stage::second_baseline})
      remove_results(folder_of(options.folder, stage));
    remove_findings(options.folder);
    remove_trials(options.folder);
    Scenario plain = without_own_faults(scenario, result.judgement);
    plain.job.restart = RestartPolicy::group;
    Explorer(plain, options, result).run();
    malloc_trim(0);  // The report of a long plan needs the room.
    remove_trials(options.folder);
  });
}

}  // namespace derail
