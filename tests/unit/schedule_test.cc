#include "derail/inject/schedule.h"

#include <gmock/gmock.h>

namespace derail {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct TwoWorkers : FaultSchedule {
  explicit TwoWorkers(const Fault& fault)
      : FaultSchedule({fault}, {{"worker-0", "worker", 0, 0}, {"worker-1", "worker", 1, 1}}, std::nullopt) {
    start(0);
  }
  void start(int attempt) {
    job_restarting();
    for (const size_t rank : {0, 1}) task_started(rank, attempt);
  }
  std::vector<size_t> hit(const std::vector<Firing>& due) {
    std::vector<size_t> ranks;
    for (const Firing& firing : due) {
      if (claim(firing)) ranks.push_back(firing.rank);
    }
    return ranks;
  }
  std::vector<size_t> step(size_t rank, int64_t number) { return hit(on_step(rank, number)); }
};

TEST(Schedule, TheJobsStepsCountForASilentTargetOnly) {
  TwoWorkers silent({"kill", "worker-1", {.step = 7}});
  EXPECT_THAT(silent.step(0, 7), ElementsAre(1));
  TwoWorkers talking({"kill", "worker-1", {.step = 7}});
  talking.step(1, 6);
  EXPECT_THAT(talking.step(0, 7), IsEmpty());
  EXPECT_THAT(talking.step(1, 7), ElementsAre(1));
}

TEST(Schedule, ALibraryPeerThatIsStillStartingIsNotHitEarly) {
  TwoWorkers job({"kill", "worker-1", {.step = 1}});
  job.task_linked(0);
  EXPECT_THAT(job.step(0, 1), IsEmpty());
  EXPECT_THAT(job.step(1, 1), ElementsAre(1));
}

TEST(Schedule, PassingAStepCountsButResumingBeyondItDoesNot) {
  TwoWorkers sparse({"kill", "worker-0", {.step = 15}});
  EXPECT_THAT(sparse.step(0, 10), IsEmpty());
  EXPECT_THAT(sparse.step(0, 20), ElementsAre(0));
  TwoWorkers resumed({"kill", "worker-0", {.step = 3, .attempt = 1}});
  EXPECT_THAT(resumed.step(0, 3), IsEmpty());
  resumed.start(1);
  EXPECT_THAT(resumed.step(0, 9), IsEmpty());
}

TEST(Schedule, FiresAsOftenAsItSays) {
  TwoWorkers job({"kill", "worker-0", {.step = 7}, 2});
  for (const int attempt : {0, 1, 2}) {
    job.start(attempt);
    EXPECT_EQ(job.step(0, 7).size(), attempt < 2 ? 1 : 0) << attempt;
  }
}

TEST(Schedule, ATargetThatMissedItsTurnIsNotHitAfterTheRestart) {
  TwoWorkers job({"kill", "worker", {.point = "here"}});
  EXPECT_THAT(job.hit(job.on_point(0, "here")), ElementsAre(0));
  EXPECT_TRUE(job.watches_points_of(1));
  job.start(1);
  EXPECT_THAT(job.hit(job.on_point(1, "here")), IsEmpty());
}

TEST(Schedule, AFileIsDamagedOnceForAllTargets) {
  TwoWorkers job({"corrupt", "all", {.output = "saved", .nth = 2}});
  EXPECT_THAT(job.hit(job.on_line(0, "saved it")), IsEmpty());
  EXPECT_THAT(job.hit(job.on_line(0, "saved it")), ElementsAre(0));
}

}  // namespace
}  // namespace derail
