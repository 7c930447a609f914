// The examples of docs/testing.md. A test holds that page to this file.
#include <unistd.h>

#include <csignal>

#include "derail/checkpoint/store.h"
#include "derail/supervisor/rpc/health.h"
#include "derail/testing/testing.h"

namespace {

using namespace derail::testing;
using namespace std::chrono_literals;

void train(int steps) {
  int64_t weight = 1;
  derail::State state("example");
  state.add_scalar("weight", weight);
  derail::CheckpointStore store("ckpt");
  for (int64_t step = store.restore(state).value_or(0) + 1; step <= steps; ++step) {
    derail::Worker::current().all_reduce(std::span(&weight, 1));
    derail::Worker::current().step(step, {{"weight", static_cast<double>(weight)}});
    if (step % 4 == 0) store.save(step, state);
  }
}

TEST(Example, RecoversFromASegfault) {
  Cluster cluster({.workers = 2}, {train, 12},
                  {.faults = {{"segfault", "worker-1", {.step = 7}}},
                   .restart = derail::RestartPolicy::group,
                   .checkpoints = {"ckpt"},
                   .same_as_baseline = {"ckpt"}});
  const Result result = cluster.wait();
  EXPECT_THAT(result, CrashedIn("worker-1", {"train"}));
  EXPECT_THAT(result, ResumedAt(4));
  EXPECT_THAT(result, MatchesBaseline());
  EXPECT_THAT(result, LeftNothingBehind());
}

TEST(Example, ValuesComeBackByTask) {
  const auto greet = [](const std::string& word) {
    EXPECT_EQ(addresses("worker").size(), 2);
    barrier();
    return word + " from " + this_task().role;
  };
  const Result result = run({.workers = 2, .ps = 1}, {greet, "hello"});
  EXPECT_EQ(result.value<std::string>("ps-0"), "hello from ps");
}

TEST(Example, InsteadOfADeathTest) {
  const auto check_shape = [] { std::abort(); };
  EXPECT_THAT(Cluster({.workers = 1}, check_shape).wait(), DiedOf("worker-0", SIGABRT));
}

TEST(Example, NamesTheRankThatDoesNotArrive) {
  const Shared<int> started;
  const auto meet = [](Shared<int> count) {
    count.add(1);
    if (this_task().index == 2) pause();
    barrier();
  };
  Cluster cluster({.workers = 4}, {meet, started});
  cluster.start();
  started.wait_for(4);
  EXPECT_THAT(cluster.wait(2s), HungOn("worker-2"));
}

Pool pool({.workers = 4});

TEST(Example, APoolKeepsItsProcesses) {
  const auto times_rank = [](int factor) { return factor * this_task().rank; };
  EXPECT_THAT(pool.run(times_rank, 10), testing::ElementsAre(0, 10, 20, 30));
}

TEST(Example, ChecksAPeer) {
  run({.workers = 1}, [] {
    derail::PeerHealth peers;
    EXPECT_EQ(peers.check("worker-0", 30s), derail::Health::up);
    EXPECT_EQ(peers.check("worker-7", 30s), derail::Health::unavailable);
  });
}

const bool registered = register_scenarios("Recovery", SCENARIOS);

}  // namespace
