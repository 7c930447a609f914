// Which faults `chaos` may draw for a job, and what it draws.
#include <gmock/gmock.h>

#include "derail/scenarios/chaos/schedule.h"
#include "derail/scenarios/engine/any_fault.h"
#include "support/journalled_run.h"

namespace derail::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;

Scenario job_of(int tasks) {
  return {.job = {.roles = {{"worker", tasks}}, .checkpoints = {"state"}, .progress = "step"}};
}

FaultSpace space_of(const Scenario& scenario, const std::set<std::string>& faults = {}) {
  const Timeline timeline = JournalledRun().train(4).timeline();
  return make_fault_space(scenario, timeline, PathNormalizer(timeline.journal, timeline.journal),
                          {.faults = faults});
}

std::vector<std::string> described(const Schedule& schedule) {
  std::vector<std::string> texts;
  for (const DrawnFault& drawn : schedule) texts.push_back(describe(drawn.fault));
  return texts;
}

std::set<std::string> kinds_drawn_from(const FaultSpace& space) {
  std::set<std::string> kinds;
  for (int run = 0; run < 300; ++run) {
    for (const DrawnFault& drawn : draw_schedule(space, 1, run)) kinds.insert(drawn.fault.kind);
  }
  return kinds;
}

TEST(FaultSpaces, LeaveOutWhatTheJobCannotHaveAndSaySo) {
  const FaultSpace alone = space_of(job_of(1));
  EXPECT_THAT(alone.left_out, ElementsAre(Key("bit-flip"), Key("corrupt"), Key("interrupt"), Key("nan"),
                                          Key("network"), Key("overlap"), Key("raise")));
  EXPECT_THAT(kinds_drawn_from(alone),
              AllOf(Contains("kill"), Contains("power-loss"), Not(Contains("partition"))));
  EXPECT_THAT(kinds_drawn_from(space_of(job_of(2))), Contains("partition"));
}

TEST(FaultSpaces, KeepToTheChosenKindsAndFamilies) {
  EXPECT_THAT(kinds_drawn_from(space_of(job_of(1), {"kill", "time"})),
              ElementsAre("freeze", "hang", "kill", "slow"));
}

TEST(Schedules, DependOnTheSeedAndTheRunAlone) {
  const FaultSpace space = space_of(job_of(2));
  EXPECT_EQ(described(draw_schedule(space, 5, 9)), described(draw_schedule(space, 5, 9)));
  EXPECT_NE(described(draw_schedule(space, 5, 9)), described(draw_schedule(space, 5, 10)));
  EXPECT_NE(described(draw_schedule(space, 5, 9)), described(draw_schedule(space, 6, 9)));
}

TEST(Schedules, GiveEachFaultTheAttemptThatFollowsTheFatalOnesBeforeIt) {
  const Scenario scenario = scenario_with(
      job_of(1), {{{"slow"}, "time", false}, {{"kill"}, "process", true}, {{"abort"}, "process", true}});
  std::vector<std::optional<int>> attempts;
  for (const Fault& fault : scenario.job.faults) attempts.push_back(fault.when.attempt);
  EXPECT_THAT(attempts, ElementsAre(0, 0, 1));
  EXPECT_EQ(scenario.job.max_restarts, 3);
}

TEST(AnyFault, KeepsWhatHoldsInEveryRunAndNamesTheRest) {
  Scenario given = job_of(1);
  given.job.faults = {{"kill"}};
  given.expect = {.tolerance = 0.5, .resumed_at = {4}, .max_lost_steps = 2};
  Judgement judgement;
  const Scenario scenario = without_own_faults(given, judgement);
  EXPECT_TRUE(scenario.job.faults.empty());
  EXPECT_TRUE(scenario.expect.same_as_baseline);
  EXPECT_EQ(scenario.expect.tolerance, 0.5);
  EXPECT_EQ(scenario.expect.max_lost_steps, 2);
  EXPECT_TRUE(scenario.expect.resumed_at.empty());
  EXPECT_THAT(judgement.findings.at(0).message, HasSubstr("`resumed_at`"));
}

}  // namespace
}  // namespace derail::test
