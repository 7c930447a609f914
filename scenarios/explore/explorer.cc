#include "derail/scenarios/explore/explorer.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/system.h"
#include "derail/core/text.h"
#include "derail/scenarios/explore/account.h"
#include "derail/scenarios/explore/agenda.h"
#include "derail/scenarios/explore/baselines.h"
#include "derail/scenarios/explore/confirm.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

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

void remove_findings(const Path& folder) {
  for (const Path& finding : expand_glob(folder, "finding-*")) remove_results(finding);
}

class Explorer {
 public:
  Explorer(const Scenario& scenario, const ExploreOptions& options, ScenarioResult& result)
      : options_(options),
        result_(result),
        deadline_(options.budget ? std::optional(Clock::now() + *options.budget) : std::nullopt),
        subject_{plain_scenario(scenario)},
        testbed_(subject_.scenario.job, options.report_folder),
        warm_(testbed_, subject_.scenario.job, options) {}

  void run() {
    Baselines baselines(testbed_, warm_, options_, result_);
    std::optional<Timeline> baseline = baselines.run(subject_, deadline_);
    if (!baseline) return;
    slots_ = baselines.share_out(subject_, baseline->journal);
    announce("trying faults");
    Agenda agenda(subject_, std::move(*baseline), options_,
                  {testbed_, warm_, baselines.pace(), slots_, deadline_});
    agenda.work();
    if (warm_.is_on()) repeat_a_sample_cold(agenda);
    std::vector<Finding> findings = find_and_confirm(agenda);
    if (warm_.is_on() && is_misled_by_forks(findings)) {
      go_cold(agenda, "a trial fails when it is warm, and its cold replays do not");
      findings = find_and_confirm(agenda);
    }

    Judgement& judgement = result_.judgement;
    judgement.findings.insert(judgement.findings.end(), findings.begin(), findings.end());
    if (was_interrupted())
      judgement.doubt("not-checked", "derail was interrupted before it had tried everything");
    Exploration& exploration = result_.exploration.emplace(tally(agenda.trials()));
    exploration.slots = slots_;
    exploration.warmth = warm_.account();
    exploration.warmth.repeated_cold = repeated_cold_;
    for (const Trial& trial : agenda.trials())
      exploration.warmth.trials += trial.state == Trial::State::done && trial.result.was_warm ? 1 : 0;
    exploration.plan = agenda.plan();
    // A shard need not have a point of every fault.
    std::set<FaultFamily> families = options_.families;
    std::erase_if(families, [&](FaultFamily family) {
      return !exploration.tallies.contains(name_of(family)) && agenda.has_left_to_others(family);
    });
    judge_coverage(agenda.trials(), exploration, families, judgement);
  }

 private:
  void announce(const std::string& stage) const {
    if (options_.on_stage) options_.on_stage(stage);
  }

  void go_cold(Agenda& agenda, const std::string& reason) {
    warm_.give_up(reason);
    agenda.repeat_all_warm();
    agenda.work();
  }

  void repeat_a_sample_cold(Agenda& agenda) {
    std::vector<std::pair<const Trial*, TrialResult>> warm_results;
    for (Trial* trial : choose_cold_sample(agenda.trials())) {
      warm_results.emplace_back(trial, trial->result);
      trial->must_be_cold = true;
      agenda.repeat(*trial, true);
    }
    if (warm_results.empty() || was_interrupted()) return;
    announce(fmt::format("repeating {} of the passes cold", warm_results.size()));
    agenda.work();
    repeated_cold_ = std::ssize(warm_results);
    for (const auto& [trial, warm] : warm_results) {
      if (!was_interrupted() && !ends_alike(*trial, warm, trial->result))
        return go_cold(agenda,
                       fmt::format("a warm trial passes and ends otherwise cold ({})", describe(*trial)));
    }
  }

  std::vector<Finding> find_and_confirm(Agenda& agenda) {
    agenda.settle();
    bugs_ = find_bugs(agenda.trials(), subject_.naming);
    if (!bugs_.empty()) announce(fmt::format("replaying {}", counted(std::ssize(bugs_), "finding")));
    remove_findings(options_.folder);
    const bool has_room_for_two =
        slots_ > 1 && 2 * std::ssize(tasks_of(subject_.scenario.job)) <= core_count();
    return confirm(bugs_, subject_, testbed_, options_.folder, has_room_for_two ? 2 : 1);
  }

  // A failure that its replays do not show may be the fork's doing, or may come only now and then.
  bool is_misled_by_forks(const std::vector<Finding>& findings) {
    for (size_t index = 0; index < findings.size() && !was_interrupted(); ++index) {
      const Trial& trial = *bugs_[index].trials[0];
      if (findings[index].severity == Severity::error || !trial.result.was_warm) continue;
      if (bugs_[index].kind == "lost-progress") return true;  // No one trial shows it.
      Trial again = trial.twin != nullptr ? *trial.twin : trial;
      again.folder = options_.folder / "trials" / "0";
      if (run_alone(testbed_, subject_, again, {.warm = warm_.plan_for(again)}).error() != nullptr)
        return true;
    }
    return false;
  }

  const ExploreOptions& options_;
  ScenarioResult& result_;
  const std::optional<Clock::time_point> deadline_;
  Subject subject_;
  Testbed testbed_;
  WarmStart warm_;
  int slots_ = 1;
  int64_t repeated_cold_ = 0;
  std::vector<Bug> bugs_;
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
    remove_findings(options.folder);
    remove_trials(options.folder);
    Explorer(scenario, options, result).run();
    warn_of_unused_keys(scenario, result.judgement);

    remove_trials(options.folder);
  } catch (const std::runtime_error& error) {
    result.judgement.doubt("not-checked", fmt::format("derail could not do its work: {}", error.what()));
  }
  if (!result.exploration) result.exploration.emplace();
  result.judgement.sort();
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
