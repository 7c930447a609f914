#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using WorkerLibrary = Sandbox;

TEST_F(WorkerLibrary, SumsInRankOrderAndBroadcasts) {
  for (const int ranks : {1, 2, 3, 7})
    EXPECT_THAT(play("[member, sums]", ranks, "expect: {output: sums are right}"), Passes()) << ranks;
}

TEST_F(WorkerLibrary, RunsAloneOutsideDerail) {
  EXPECT_EQ(run({"member", "sums"}, folder()).text, "sums are right\n");
  EXPECT_EQ(run({"member", "points"}, folder()).status, 0);
}

TEST_F(WorkerLibrary, TheBarrierHoldsRoundAfterRound) {
  for (const int ranks : {2, 9}) EXPECT_THAT(play("[member, rounds]", ranks), Passes()) << ranks;
}

TEST_F(WorkerLibrary, EveryWaiterIsToldWhoDied) {
  const Played played = play("[member, lose-last-rank]", 4, "grace: 2m");
  for (const char* task : {"worker-0", "worker-1", "worker-2"}) {
    EXPECT_THAT(played.output, HasSubstr(std::string("[") + task +
                                         "]: caught: a barrier cannot complete: worker-3 died of SIGKILL"));
  }
}

TEST_F(WorkerLibrary, APeerThatLeavesWithZeroIsMissedToo) {
  EXPECT_THAT(play("test $DERAIL_RANK = 1 || exec member rounds", 2).output,
              HasSubstr("worker-1 exited with code 0"));
}

TEST_F(WorkerLibrary, ARestartedPeerJoinsAgainAfterItsLossWasReported) {
  const Played played = play("[member, rejoin]", 2, "restart: task");
  EXPECT_THAT(played.output, HasSubstr("[worker-0]: lost worker-1\n"));
  EXPECT_THAT(played.output, HasSubstr("[worker-0]: 2 ranks met\n"));
  EXPECT_EQ(played.ending("worker-0", 1), "none");
}

TEST_F(WorkerLibrary, ATimeOutNamesTheAbsentAndLeavesTheBarrierUsable) {
  const Played played = play("mkfifo gate 2> /dev/null; exec member time-out", 2);
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, HasSubstr("timed out at a barrier: worker-1 did not arrive"));
  EXPECT_THAT(played.output, HasSubstr("[worker-0]: met after all"));
}

TEST_F(WorkerLibrary, DifferentCollectivesAreAnErrorOnAllRanks) {
  const Played played = play("[member, mismatch]", 2);
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output,
              HasSubstr("worker-0 is at a barrier, but worker-1 is at an all-reduce of 3 float32"));
  EXPECT_THAT(played.output,
              HasSubstr("worker-1 is at an all-reduce of 3 float32, but worker-0 is at a barrier"));
}

TEST_F(WorkerLibrary, StepsAndValuesReachTheHistoryExactly) {
  const Played played = play("[member, points]");
  const auto steps = played.history().all<StepReported>();
  ASSERT_EQ(steps.size(), 5);
  EXPECT_THAT(steps[2]->values, ElementsAre(Pair("rate", "0.5"), Pair("loss", "0.3333333333333333")));
}

TEST_F(WorkerLibrary, LinksNoneOfTheSupervisorsLibraries) {
  const Finished libraries = run({"ldd", build_folder() / "bin/derail-trainer"}, folder());
  ASSERT_THAT(libraries.text, ::testing::HasSubstr("libc.so"));
  for (const char* name : {"grpc", "protobuf", "libre2", "libdw", "libunwind", "yaml"})
    EXPECT_THAT(libraries.text, ::testing::Not(::testing::HasSubstr(name)));
}

}  // namespace
}  // namespace derail::test
