#include "derail/scenarios/chaos/chaos.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "derail/core/text.h"
#include "derail/scenarios/chaos/coverage.h"
#include "derail/scenarios/chaos/shrink.h"
#include "derail/scenarios/checks/machine.h"
#include "derail/scenarios/explore/baselines.h"
#include "derail/scenarios/explore/slots.h"
#include "derail/supervisor/interruption.h"
#include "derail/supervisor/network/network.h"

namespace derail {
namespace {

constexpr int64_t enough_failures = 25;
constexpr size_t most_remarks = 3;

// What the file expects of its own faults goes with them. What it expects of any run stays.
Scenario plain_scenario(const Scenario& given) {
  Scenario scenario{.name = given.name, .job = given.job, .setup = given.setup, .then = given.then};
  Job& job = scenario.job;
  job.faults.clear();
  job.relaunch.reset();
  if (job.restart == RestartPolicy::none) job.restart = RestartPolicy::group;
  const Expectations& expect = given.expect;
  scenario.expect = {.files = expect.files,
                     .same_as_baseline = true,
                     .tolerance = expect.tolerance,
                     .ignore = expect.ignore,
                     .values = expect.values,
                     .ranks_agree = expect.ranks_agree};
  const auto changes_numbers = [](const Fault& fault) {
    return fault.kind == "nan" || fault.kind == "bit-flip";
  };
  if (std::any_of(given.job.faults.begin(), given.job.faults.end(), changes_numbers))
    std::erase_if(scenario.expect.values,
                  [](const ExpectedValue& value) { return value.step || value.equals; });
  return scenario;
}

void add_toll(const Toll& toll, Campaign::Kind& kind) {
  kind.fired += toll.has_fired ? 1 : 0;
  kind.during_recovery += toll.was_during_recovery ? 1 : 0;
  if (toll.to_detect) kind.seconds_to_detect.add(seconds_in(*toll.to_detect));
  if (toll.to_recover) kind.seconds_to_recover.add(seconds_in(*toll.to_recover));
  if (toll.steps_lost) kind.steps_lost.add(static_cast<double>(*toll.steps_lost));
}

int64_t fired_in(const Bout& bout) {
  return std::count_if(bout.tolls.begin(), bout.tolls.end(), [](const Toll& toll) { return toll.has_fired; });
}

class Campaigner {
 public:
  Campaigner(const Scenario& file, const ChaosOptions& options, ScenarioResult& result)
      : file_(file),
        options_(options),
        result_(result),
        campaign_(result.campaign.emplace(Campaign{options.seed})),
        deadline_(Clock::now() + options.budget.value_or(forever)),
        subject_{plain_scenario(file)},
        testbed_(subject_.scenario.job, options.report_folder) {}

  void run() {
    const ExploreOptions cold{
        .jobs = options_.jobs, .folder = options_.folder, .on_stage = options_.on_stage, .warm = Warm::never};
    WarmStart warm(testbed_, subject_.scenario.job, cold);
    Baselines baselines(testbed_, warm, cold, result_);
    const std::optional<Timeline> baseline = baselines.run(subject_, deadline_);
    if (!baseline) return;
    campaign_.slots = baselines.share_out(subject_, baseline->journal);
    menu_ = make_menu(file_, *baseline, subject_.naming, options_);
    try_the_network();
    campaign_.left_out = menu_.left_out;
    if (menu_.dishes.empty())
      return result_.judgement.doubt("not-checked", "none of the chosen faults applies to this job");
    for (const Menu::Dish& dish : menu_.dishes) campaign_.kinds[dish.kind].family = dish.family;

    announce(fmt::format("drawing schedules from seed {}", options_.seed));
    log_.open(options_.folder / "schedules.jsonl");
    play();
    // A slot is a mount of its own, so a rename into it from elsewhere fails there, and may not outside.
    for (const int64_t run : to_repeat_) {
      const Schedule schedule = draw_schedule(menu_, options_.seed, run);
      note(run, schedule, run_bout_alone(testbed_, subject_, schedule, {}));
    }
    if (!defeats_.empty()) announce(fmt::format("shrinking {}", counted(std::ssize(defeats_), "failure")));
    int number = 0;
    for (const auto& [kind, defeat] : defeats_)
      result_.judgement.findings.push_back(
          shrink(defeat, testbed_, subject_, options_.folder / fmt::format("finding-{}", ++number)));
    conclude();
  }

 private:
  void announce(const std::string& stage) const {
    if (options_.on_stage) options_.on_stage(stage);
  }

  // A job that talks through shared memory or through 127.0.0.1 has nothing to cut.
  void try_the_network() {
    if (std::none_of(menu_.dishes.begin(), menu_.dishes.end(),
                     [](const auto& dish) { return dish.family == "network"; }))
      return;
    if (const auto cause = Network::why_impossible())
      return menu_.leave_out("network", "this system forbids it: " + *cause);
    announce("a run with a network for each task");
    const Fault watch{.kind = "delay", .when = {.after = Duration::zero()}, .by = Duration::zero()};
    const Bout bout = run_bout_alone(testbed_, subject_, {{watch, "network"}}, {});
    if (bout.verdict() != Verdict::pass)
      menu_.leave_out("network", "with a network for each task, " + bout.findings[0].message);
    if (fired_in(bout) == 0) menu_.leave_out("network", "no traffic passes between the tasks' addresses");
  }

  void play() {
    Slots slots(testbed_.workspace(), campaign_.slots);
    for (int64_t number = options_.shard.number - 1; !was_interrupted();) {
      const bool goes_on = Clock::now() < deadline_ && number < options_.runs.value_or(INT64_MAX) &&
                           campaign_.failed + std::ssize(to_repeat_) < enough_failures;
      if (goes_on && slots.has_room()) {
        const Schedule schedule = draw_schedule(menu_, options_.seed, number);
        slots.start(
            [&] {
              return encode(run_bout(testbed_, subject_, scenario_with(subject_.scenario, schedule), {}));
            },
            [this, number, schedule](const std::string& answer) {
              const Bout bout = decode_bout(answer);
              const bool may_be_the_slots =
                  campaign_.slots > 1 && bout.has_crossed_mounts && bout.verdict() == Verdict::fail;
              may_be_the_slots ? static_cast<void>(to_repeat_.push_back(number))
                               : note(number, schedule, bout);
            });
        number += std::max(1, options_.shard.count);
      } else if (slots.is_idle()) {
        return;
      } else {
        slots.wait();
      }
    }
  }

  void note(int64_t number, const Schedule& schedule, const Bout& bout) {
    log_ << line_for(number, scenario_with(subject_.scenario, schedule), bout) << std::flush;
    ++campaign_.runs;
    for (size_t index = 0; index < bout.tolls.size(); ++index) {
      Campaign::Kind& kind = campaign_.kinds[schedule[index].fault.kind];
      kind.family = schedule[index].family;
      ++kind.drawn;
      add_toll(bout.tolls[index], kind);
    }
    if (bout.verdict() == Verdict::fail) {
      ++campaign_.failed;
      Defeat& known = defeats_[bout.findings[0].kind];
      if (known.alike == 0 || fired_in(bout) < fired_in(known.bout))
        known = {number, schedule, bout, known.alike};
      ++known.alike;
    }
    campaign_.unclear += bout.verdict() == Verdict::inconclusive ? 1 : 0;
    campaign_.resumed += bout.verdict() == Verdict::pass && bout.has_resumed ? 1 : 0;
    for (const Finding& finding : bout.findings) {
      // That run has failed, so it is not one of the few that a pass may leave unjudged.
      if (is_of_a_full_disk(finding) && result_.judgement.verdict() == Verdict::pass)
        result_.judgement.doubt(finding.kind, fmt::format("in run {}, {}", number, finding.message));
      const bool is_news = bout.verdict() != Verdict::fail &&
                           (finding.severity == Severity::inconclusive || finding.kind != "not-checked");
      if (is_news && remarks_.size() < most_remarks &&
          remarks_.insert(finding.kind + name_of(finding.severity)).second)
        result_.judgement.warn(finding.kind, fmt::format("in run {}, for one: {}", number, finding.message));
    }
    if (options_.on_progress) options_.on_progress(campaign_);
  }

  void conclude() const {
    Judgement& judgement = result_.judgement;
    if (was_interrupted())
      judgement.doubt("not-checked", "derail was interrupted before the campaign had ended");
    const std::optional<Finding> gap =
        judgement.verdict() == Verdict::pass ? judge_coverage(campaign_) : std::nullopt;
    if (!gap) return;
    options_.shard.count > 1 ? judgement.warn("not-checked", thin_shard) : judgement.findings.push_back(*gap);
  }

  const Scenario& file_;
  const ChaosOptions& options_;
  ScenarioResult& result_;
  Campaign& campaign_;
  const Clock::time_point deadline_;
  Subject subject_;
  Testbed testbed_;
  Menu menu_;
  std::ofstream log_;
  std::map<std::string, Defeat> defeats_;  // By kind of finding: the one with the fewest faults.
  std::vector<int64_t> to_repeat_;
  std::set<std::string> remarks_;
};

}  // namespace

ScenarioResult run_campaign(const Scenario& scenario, const ChaosOptions& options) {
  const Clock::time_point start = Clock::now();
  ScenarioResult result{
      .name = scenario.name, .grace = scenario.job.grace, .campaign = Campaign{options.seed}};
  try {
    for (const char* pattern : {"baseline", "second-baseline", "finding-*"}) {
      for (const Path& folder : expand_glob(options.folder, pattern)) remove_results(folder);
    }
    Campaigner(scenario, options, result).run();
  } catch (const std::runtime_error& error) {
    result.judgement.doubt("not-checked", fmt::format("derail could not do its work: {}", error.what()));
  }
  result.judgement.sort();
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
