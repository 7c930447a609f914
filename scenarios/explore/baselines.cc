#include "derail/scenarios/explore/baselines.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/system.h"
#include "derail/scenarios/explore/account.h"
#include "derail/supervisor/interruption.h"

namespace derail {

int Baselines::share_out(Subject& subject, const Journal& baseline) const {
  constexpr int most_default_slots = 16;
  const int cores = core_count();
  const int tasks = static_cast<int>(tasks_of(subject.scenario.job).size());
  int slots =
      options_.jobs > 0 ? options_.jobs : std::clamp(cores / tasks, std::min(cores, 2), most_default_slots);
  const auto shared = shared_resource(subject, baseline);
  if (slots > 1 && (shared || !testbed_.workspace().has_slots())) {
    slots = 1;
    if (options_.on_stage)
      options_.on_stage(shared ? fmt::format("one trial at a time, since every run uses {}", *shared)
                               : "one trial at a time, since mount namespaces cannot keep them apart here");
  }
  pace_.set_time_outs(subject.scenario.job, (slots * tasks + cores - 1) / cores);
  return slots;
}

Path Baselines::journal_of(Stage stage) const {
  return testbed_.workspace().store() / (stage == Stage::baseline ? "journal-first" : "journal-second");
}

const History& Baselines::run_one(Subject& subject, Stage stage) {
  const bool is_first = stage == Stage::baseline;
  if (options_.on_stage)
    options_.on_stage(is_first ? "baseline run, without faults"
                               : fmt::format("second baseline run{}", warm_.is_on() ? ", warm" : ""));
  RunPlan plan{stage, options_for(subject.scenario, stage, nullptr), folder_of(options_.folder, stage)};
  plan.options.journal = journal_of(stage);
  plan.options.verify_journal = is_first;
  plan.options.import_recorder = is_first ? warm_.recorder() : Path();
  plan.options.warm = warm_.plan_for_clean_run();
  std::filesystem::create_directories(testbed_.workspace().store());
  Scenario scenario = subject.scenario;
  if (warm_.is_on()) pace_.set_time_outs(scenario.job, 1);  // A fork may hang where a real start does not.
  return (is_first ? subject.clean.baseline : subject.clean.second_baseline)
      .emplace(testbed_.run(scenario, std::move(plan)));
}

void Baselines::run_second(Subject& subject) {
  const History& history = run_one(subject, Stage::second_baseline);
  if (!warm_.is_on() || was_interrupted() || !subject.clean.baseline) return;
  const History& cold = *subject.clean.baseline;
  std::vector<std::string> differences = differences_between(cold, history, subject.scenario.expect);
  if (const auto failure = baseline_failure(subject.scenario, history)) differences = {*failure};
  if (cold.all<Leaked>().empty() != history.all<Leaked>().empty())
    differences.emplace_back("only one of them leaves something behind");
  if (differences.empty()) return;
  warm_.give_up("a warm baseline differs from the cold one: " + differences[0]);
  run_one(subject, Stage::second_baseline);
}

std::optional<Timeline> Baselines::accept(const Subject& subject, const History& history, Stage stage) {
  result_.runs.baseline = history;
  Judgement& judgement = result_.judgement;
  const auto failure = baseline_failure(subject.scenario, history);
  const auto limitations = history.all<Limitation>();
  if (was_interrupted()) {
    judgement.doubt("not-checked", "derail was interrupted before any fault was tried");
  } else if (!is_present(journal_of(stage))) {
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
    return Timeline{"", read_journal(journal_of(stage)), history};
  }
  return std::nullopt;
}

std::optional<Timeline> Baselines::run(Subject& subject, std::optional<Clock::time_point> deadline) {
  const History* history = &run_one(subject, Stage::baseline);
  if (history->outcome() == Outcome::failed && warm_.has_recorded() && !was_interrupted()) {
    warm_.give_up("the job failed while its imports were being noted");
    history = &run_one(subject, Stage::baseline);
  }
  std::optional<Timeline> first = accept(subject, *history, Stage::baseline);
  if (!first) return first;
  subject.stride = longest_stride(first->history);
  const auto& operations = first->journal.operations;
  if (std::any_of(operations.begin(), operations.end(), is_saving)) {
    warm_.prepare(subject, *first, pace_, deadline ? std::optional(*deadline - Clock::now()) : std::nullopt);
    run_second(subject);
    const std::optional<Timeline> second =
        accept(subject, subject.clean.second_baseline.value_or(History()), Stage::second_baseline);
    if (!second) return std::nullopt;
    remove_tree(second->journal.bytes);
    subject.naming = Naming(first->journal, second->journal);
  }
  find_saves(*first, subject.naming);
  judge_baselines(subject, *first, result_.judgement);
  const bool saves =
      std::any_of(first->saves.begin(), first->saves.end(), [](const Save& save) { return save.has_data; });
  return saves ? std::move(first) : std::nullopt;
}

}  // namespace derail
