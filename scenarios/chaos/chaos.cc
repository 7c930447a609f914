#include "derail/scenarios/chaos/chaos.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/chaos/schedule_log.h"
#include "derail/scenarios/chaos/shrink.h"
#include "derail/scenarios/engine/any_fault.h"
#include "derail/scenarios/engine/confirmer.h"
#include "derail/scenarios/learn/learner.h"
#include "derail/scenarios/result/campaign_coverage.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/network/network.h"

namespace derail {
namespace {

constexpr int64_t enough_failures = 25;
constexpr size_t most_runs_shrunk = 5;
constexpr size_t most_warnings = 3;

Scenario plain_scenario(const Scenario& given, Judgement& judgement) {
  Scenario scenario = without_own_faults(given, judgement);
  if (scenario.job.restart == RestartPolicy::none) scenario.job.restart = RestartPolicy::group;
  return scenario;
}

void add_cost(const FaultCost& cost, Campaign::Kind& kind) {
  kind.fired += cost.has_fired ? 1 : 0;
  kind.during_recovery += cost.was_during_recovery ? 1 : 0;
  if (cost.to_detect) kind.seconds_to_detect.add(seconds_in(*cost.to_detect));
  if (cost.to_recover) kind.seconds_to_recover.add(seconds_in(*cost.to_recover));
  if (cost.steps_lost) kind.steps_lost.add(static_cast<double>(*cost.steps_lost));
}

int64_t fired_in(const TrialResult& trial) {
  return std::ranges::count_if(trial.costs, [](const FaultCost& cost) { return cost.has_fired; });
}

Finding thin_shard_warning() {
  return {.severity = Severity::warning, .message = thin_shard, .reason = Reason::thin_shard};
}

class CampaignRunner {
 public:
  CampaignRunner(const Scenario& file, const ChaosOptions& options, ScenarioResult& result)
      : file_(file),
        options_(options),
        result_(result),
        campaign_(result.campaign.emplace(Campaign{options.seed})),
        deadline_(Clock::now() + options.budget.value_or(forever)),
        learner_(plain_scenario(file, result.judgement),
                 {.report_folder = options.report_folder,
                  .folder = options.folder,
                  .deadline = deadline_,
                  .on_stage = options.on_stage,
                  .when_out_of_time = FindingKind::fault_not_fired},
                 result),
        baseline_(learner_.baseline()) {}

  void run() {
    if (!learner_.make_clean_runs()) return;
    const bool goes_on = learner_.conclude();
    if (goes_on) {
      const std::set<std::string>& chosen = options_.faults;
      survey_processes(baseline_, learner_.testbed(),
                       chosen.empty() || chosen.contains("raise") || chosen.contains("process"));
      add_facts_of_processes(baseline_.processes, result_.profile);
    }
    if (options_.on_learned) options_.on_learned(result_.profile);
    if (!goes_on) return;
    std::string why_one;
    campaign_.slots = choose_slots(baseline_, learner_.timeline().journal, learner_.testbed().workspace(),
                                   options_.jobs, why_one);
    if (!why_one.empty()) announce("one run at a time, since " + why_one);
    Scenario learned = baseline_.scenario;
    learned.job.faults = file_.job.faults;
    space_ =
        make_fault_space(learned, learner_.timeline(), baseline_.normalizer, options_, baseline_.processes);
    try_the_network();
    campaign_.left_out = space_.left_out;
    if (space_.faults.empty())
      return result_.judgement.doubt(FindingKind::not_checked,
                                     "none of the chosen faults applies to this job");
    for (const FaultSpace::WeightedFault& choice : space_.faults)
      campaign_.kinds[choice.kind].family = choice.family;

    announce(fmt::format("drawing schedules from seed {}", options_.seed));
    log_.open(options_.folder / "schedules.jsonl");
    run_schedules();
    if (!failing_.empty() && !was_interrupted()) confirm();
    conclude();
  }

 private:
  void announce(const std::string& stage) const {
    if (options_.on_stage) options_.on_stage(stage);
  }

  // A job that talks through shared memory or through 127.0.0.1 has nothing to cut.
  void try_the_network() {
    if (std::ranges::none_of(space_.faults, [](const auto& choice) { return choice.family == "network"; }))
      return;
    if (const auto cause = Network::why_impossible())
      return space_.leave_out("network", "this system forbids it: " + *cause);
    announce("a run with a network for each task");
    const Fault watch{.kind = "delay", .when = {.after = Duration::zero()}, .by = Duration::zero()};
    const TrialResult trial =
        run_alone(learner_.testbed(), baseline_, spec_of(baseline_, {{watch, "network"}}), deadline_);
    if (trial.verdict() != Verdict::pass)
      space_.leave_out("network", "with a network for each task, " + trial.findings[0].message);
    if (fired_in(trial) == 0) space_.leave_out("network", "no traffic passes between the tasks' addresses");
  }

  void start(TrialPool& pool, int64_t number, const Schedule& schedule, const TrialSpec& spec) {
    pool.start(spec, [this, number, schedule, spec](const TrialResult& trial) {
      if (trial.was_cut_off) return;
      const auto stricter = stricter_spec(baseline_, spec, trial);
      stricter ? static_cast<void>(to_repeat_.emplace_back(number, *stricter))
               : note(number, schedule, trial);
    });
  }

  void run_schedules() {
    TrialPool pool(learner_.testbed(), baseline_, campaign_.slots, deadline_);
    for (int64_t number = options_.shard.number - 1; !was_interrupted();) {
      const bool goes_on = number < options_.runs.value_or(INT64_MAX) && campaign_.failed < enough_failures;
      if ((goes_on || !to_repeat_.empty()) && !has_passed(last_start_) && pool.has_room()) {
        const int64_t run = to_repeat_.empty()
                                ? std::exchange(number, number + std::max(1, options_.shard.count))
                                : to_repeat_.back().first;
        const Schedule schedule = draw_schedule(space_, options_.seed, run);
        start(pool, run, schedule,
              to_repeat_.empty() ? spec_of(baseline_, schedule) : to_repeat_.back().second);
        if (!to_repeat_.empty()) to_repeat_.pop_back();
      } else if (pool.is_idle()) {
        return;
      } else {
        pool.wait();
      }
    }
  }

  void confirm() {
    learner_.recheck_baseline();
    if (const auto& failure = learner_.later_failure())
      return result_.judgement.doubt(
          FindingKind::baseline_failed,
          "runs have failed, and so has one without faults that was made afterwards: " + *failure);
    announce(fmt::format("shrinking {}", counted(std::ssize(failing_), "failure")));
    int number = 0;
    for (auto& [kind, runs] : failing_)
      result_.judgement.findings.push_back(
          shrink_one_of(runs, options_.folder / fmt::format("finding-{}", ++number)));
    remove_trials(options_.folder);
  }

  // The one with the fewest faults may have failed by a race, where another fails every time.
  Finding shrink_one_of(std::vector<FailingSchedule>& runs, const Path& folder) {
    std::ranges::stable_sort(runs, {}, [](const FailingSchedule& run) { return fired_in(run.result); });
    for (size_t index = 0;; remove_results(folder)) {
      runs[index].alike = std::ssize(runs);
      Finding finding = shrink(runs[index], learner_.testbed(), baseline_, folder, deadline_);
      if (finding.kind != FindingKind::not_confirmed || ++index == std::min(runs.size(), most_runs_shrunk) ||
          has_passed(deadline_) || was_interrupted())
        return finding;
    }
  }

  void note(int64_t number, const Schedule& schedule, const TrialResult& trial) {
    log_ << line_for(number, scenario_with(baseline_.scenario, schedule), trial) << std::flush;
    ++campaign_.runs;
    for (size_t index = 0; index < trial.costs.size(); ++index) {
      Campaign::Kind& kind = campaign_.kinds[schedule[index].fault.kind];
      kind.family = schedule[index].family;
      ++kind.drawn;
      add_cost(trial.costs[index], kind);
    }
    if (trial.verdict() == Verdict::fail) {
      // Half of the time that is left is for shrinking.
      if (campaign_.failed++ == 0) last_start_ = Clock::now() + (deadline_ - Clock::now()) / 2;
      failing_[trial.error()->kind].push_back({number, schedule, trial});
    }
    campaign_.inconclusive += trial.verdict() == Verdict::inconclusive ? 1 : 0;
    campaign_.resumed += trial.verdict() == Verdict::pass && trial.resume.has_restored ? 1 : 0;
    for (const Finding& finding : trial.findings) {
      // These are not among the few that a pass may leave unjudged.
      if ((finding.reason == Reason::full_disk || finding.reason == Reason::protected_file ||
           finding.reason == Reason::unproven_resume || finding.reason == Reason::skipped_work ||
           (finding.reason == Reason::hidden_by_noise && finding.severity == Severity::inconclusive)) &&
          result_.judgement.verdict() == Verdict::pass)
        result_.judgement.doubt(finding.kind, fmt::format("in run {}, {}", number, finding.message));
      const bool is_worth_a_warning =
          trial.verdict() != Verdict::fail &&
          (finding.severity == Severity::inconclusive || finding.kind != FindingKind::not_checked);
      if (is_worth_a_warning && warned_.size() < most_warnings &&
          warned_.insert(name_of(finding.kind) + name_of(finding.severity)).second)
        result_.judgement.warn(finding.kind, fmt::format("in run {}, for one: {}", number, finding.message));
    }
    if (options_.on_progress) options_.on_progress(campaign_);
  }

  void conclude() const {
    Judgement& judgement = result_.judgement;
    if (was_interrupted())
      judgement.doubt(FindingKind::not_checked, "derail was interrupted before the campaign had ended");
    const std::optional<Finding> gap =
        judgement.verdict() == Verdict::pass ? judge_coverage(campaign_) : std::nullopt;
    if (!gap) return;
    judgement.findings.push_back(options_.shard.count <= 1 ? *gap : thin_shard_warning());
  }

  const Scenario& file_;
  const ChaosOptions& options_;
  ScenarioResult& result_;
  Campaign& campaign_;
  const Clock::time_point deadline_;
  Clock::time_point last_start_ = deadline_;
  Learner learner_;
  Baseline& baseline_;
  FaultSpace space_;
  std::ofstream log_;
  std::map<FindingKind, std::vector<FailingSchedule>> failing_;
  std::vector<std::pair<int64_t, TrialSpec>> to_repeat_;
  std::set<std::string> warned_;
};

}  // namespace

ScenarioResult run_campaign(const Scenario& scenario, const ChaosOptions& options) {
  return result_of(scenario, [&](ScenarioResult& result) {
    result.campaign = Campaign{options.seed};
    for (const char* pattern : {"baseline", "second-baseline", "finding-*"}) {
      for (const Path& folder : expand_glob(options.folder, pattern)) remove_results(folder);
    }
    CampaignRunner(scenario, options, result).run();
    // What the shards have tried is judged once they are merged.
    for (Finding& finding : result.judgement.findings) {
      if (options.shard.count > 1 && finding.kind == FindingKind::fault_not_fired &&
          finding.severity == Severity::inconclusive)
        finding = thin_shard_warning();
    }
  });
}

}  // namespace derail
