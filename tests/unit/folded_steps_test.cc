// A history must say the same whether its steps are folded or not.
#include "derail/core/folded_steps.h"

#include <csignal>

#include "derail/core/history_format.h"
#include "derail/scenarios/checks/checks.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

constexpr int last_step = 9000;
constexpr int killed_after = 4000;
constexpr int odd_step = 7001;

enum class Numbering { running, per_epoch, per_unnamed_epoch, two_ranks_in_a_pipe };
enum class Flaw { none, wrong_value, skipped_steps, ends_early, starts_over };

// Two tasks, which are killed once and restarted, unless it is the baseline.
History run_with(Numbering numbering, std::optional<Flaw> flaw) {
  constexpr int epoch_length = 1500;
  History history;
  const auto add = [&](EventData data) {
    history.events.push_back({std::chrono::milliseconds(history.events.size()), std::move(data)});
  };
  const auto attempt = [&](int number, int first, int last, ExitStatus status) {
    const std::vector<Attempt> tasks = {{"a-0", number}, {"a-1", number}};
    for (const Attempt& who : tasks) add(TaskStarted{who, 100});
    for (int step = first; step <= last; ++step) {
      if (flaw == Flaw::skipped_steps && step >= odd_step && step < odd_step + 3) continue;
      for (const Attempt& who : tasks) {
        const bool is_wrong = flaw == Flaw::wrong_value && step == odd_step && who.task == "a-1";
        StepReported report{who, step, {}, {{"loss", std::to_string(is_wrong ? -1 : step)}}};
        if (numbering == Numbering::per_epoch || numbering == Numbering::per_unnamed_epoch)
          report.step = ((step - 1) % epoch_length) + 1;
        if (numbering == Numbering::per_epoch) report.epoch = (step - 1) / epoch_length;
        if (numbering == Numbering::two_ranks_in_a_pipe) add(report);
        add(report);
      }
      if (step == killed_after / 2) add(Saved{tasks[0], step});
    }
    for (const Attempt& who : tasks) {
      if (status.signal != 0) add(FaultFired{0, "kill", who, Effect::fatal, SIGKILL, {}, "", 100});
      add(TaskExited{who, status, history.events.back().time});
    }
    if (status.signal != 0) add(Restarted{tasks});
  };
  add(JobStarted{{{"a-0", "a", 0, 0}, {"a-1", "a", 1, 1}}});
  if (flaw) attempt(0, 1, killed_after, {0, SIGKILL});
  attempt(flaw ? 1 : 0, !flaw || flaw == Flaw::starts_over ? 1 : (killed_after / 2) + 1,
          flaw == Flaw::ends_early ? odd_step : last_step, {});
  add(JobEnded{});
  return history;
}

History folded(const History& history) {
  History result;
  StepFolder folder(0);
  for (const Event& event : history.events) folder.add(result, event);
  return result;
}

std::string text_of(const History& history) {
  std::string text;
  for (const Event& event : history.events) text += encode(event);
  return text;
}

std::vector<std::string> judgement_of(const History& baseline, const History& trial) {
  const Judgement judgement = judge({.expect = {.same_as_baseline = true}}, Runs{baseline, trial, baseline});
  std::vector<std::string> lines = judgement.confirmed;
  for (const Finding& finding : judgement.findings) lines.push_back(finding.message);
  return lines;
}

TEST(FoldedSteps, TakeFewEventsAndAreAllStillThere) {
  const History whole = run_with(Numbering::per_epoch, Flaw::none);
  const History few = folded(whole);
  EXPECT_LT(few.events.size(), whole.events.size() / 100);
  EXPECT_TRUE(text_of(few) == text_of(whole));
  EXPECT_EQ(few.all<StepReported>().size(), whole.all<StepReported>().size());
  EXPECT_EQ(outer_steps(few).back()->step, whole.all<StepReported>().back()->step);
}

TEST(FoldedSteps, AreJudgedInTheSameWords) {
  using enum Numbering;
  using enum Flaw;
  for (const Numbering numbering : {running, per_epoch, per_unnamed_epoch, two_ranks_in_a_pipe}) {
    const History baseline = run_with(numbering, std::nullopt);
    for (const Flaw flaw : {none, wrong_value, skipped_steps, ends_early, starts_over}) {
      const History trial = run_with(numbering, flaw);
      EXPECT_EQ(judgement_of(folded(baseline), folded(trial)), judgement_of(baseline, trial))
          << static_cast<int>(numbering) << " " << static_cast<int>(flaw);
    }
  }
}

TEST(FoldedSteps, HideNoFlaw) {
  const auto lines_for = [](Flaw flaw) {
    return judgement_of(folded(run_with(Numbering::running, std::nullopt)),
                        folded(run_with(Numbering::running, flaw)));
  };
  using ::testing::Contains;
  using ::testing::HasSubstr;
  EXPECT_THAT(lines_for(Flaw::wrong_value),
              Contains(HasSubstr("at step 7001 of a-1 (attempt 1), loss is -1")));
  EXPECT_THAT(lines_for(Flaw::skipped_steps), Contains(HasSubstr("a-0 skips step 7001")));
  EXPECT_THAT(lines_for(Flaw::ends_early), Contains(HasSubstr("never reaches step 9000")));
}

}  // namespace
}  // namespace derail::test
