#include <gtest/gtest-spi.h>
#include <unistd.h>

#include <csignal>

#include "derail/testing/testing.h"
#include "support/program.h"

namespace {

using namespace derail::testing;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Pool global_pool({.workers = 2});
int setting = 0;

pid_t own_pid() { return getpid(); }

[[gnu::noinline]] void crash_rank_one() {
  if (this_task().rank == 1) raise(SIGSEGV);
  barrier();
}

TEST(Pool, KeepsItsProcessesBetweenRuns) {
  Pool pool({.workers = 2});
  const std::vector<pid_t> pids = pool.run(own_pid);
  for (int round = 0; round < 3; ++round) EXPECT_EQ(pool.run(own_pid), pids);
  pool.shut_down();
  for (const pid_t pid : pids) EXPECT_FALSE(derail::test::is_alive(pid));
}

TEST(Pool, SurvivesAnException) {
  Pool pool({.workers = 2});
  const std::vector<pid_t> pids = pool.run(own_pid);
  EXPECT_THAT([&] { pool.run([] { throw std::range_error("too far"); }); },
              ThrowsMessage<TaskThrew>(HasSubstr("worker-0 threw std::range_error: too far")));
  EXPECT_NONFATAL_FAILURE(pool.run([] { EXPECT_EQ(this_task().rank, 0); }), "[worker-1]: Expected equality");
  EXPECT_EQ(pool.run(own_pid), pids);
}

TEST(Pool, AnExceptionIsReportedWhilePeersWaitForItsTask) {
  const auto throw_or_meet = [] { this_task().rank == 1 ? throw std::range_error("too far") : barrier(); };
  EXPECT_THAT([&] { Pool({.workers = 3}).run(throw_or_meet); },
              ThrowsMessage<TaskThrew>(HasSubstr("worker-1 threw std::range_error")));
}

TEST(Pool, WhatNoCallReportsFailsTheTestAtShutDown) {
  EXPECT_NONFATAL_FAILURE(Pool({.workers = 1}, {}, {.faults = {{"kill", "all", {.step = 9}}}}).run(own_pid),
                          "fault-not-fired");
  const auto doubt_and_crash = [] {
    EXPECT_EQ(1, 2);
    raise(SIGSEGV);
  };
  EXPECT_NONFATAL_FAILURE(EXPECT_THROW(Pool({.workers = 1}).run(doubt_and_crash), UnexpectedExit),
                          "[worker-0]: Expected equality");
}

TEST(Pool, TasksKnowTheirRoles) {
  EXPECT_THAT(Pool({.chief = 1, .workers = 2}).run([] { return this_task().role; }),
              ElementsAre("chief", "worker", "worker"));
}

// Run by the next test, in a process of its own.
TEST(Pool, EndsWhileBusy) {
  const char* how = std::getenv("END_BY");
  const std::vector<pid_t> pids = global_pool.run(own_pid);
  ASSERT_EQ(pids.size(), 2);
  if (how == nullptr) return;
  std::cout << "task " << pids[0] << std::endl;
  derail::read_file(std::getenv("GATE"));
  if (how == std::string("kill")) raise(SIGKILL);
  throw std::runtime_error("the test fails with a live pool");
}

TEST(Pool, NeverHangsOrOutlivesTheTestProgram) {
  for (const std::string how : {"throw", "kill"}) {
    const std::string gate = testing::TempDir() + "derail-gate-" + std::to_string(getpid());
    derail::test::run({"mkfifo", gate}, "/");
    derail::test::Program program(
        {"env", "END_BY=" + how, "GATE=" + gate, std::filesystem::read_symlink("/proc/self/exe"),
         "--gtest_filter=Pool.EndsWhileBusy"},
        "/");
    const derail::test::ProcessHandle task(std::stoi(program.await("task ")));
    derail::write_file(gate, "");
    derail::remove_tree(gate);
    EXPECT_EQ(program.finish().status, how == "kill" ? 128 + SIGKILL : 1);
    EXPECT_TRUE(task.ends());
  }
}

TEST(Pool, RunsItsInitializerOnceInEachProcess) {
  Pool pool({.workers = 2}, Task([](int value) { setting += value; }, 7));
  for (int round = 0; round < 2; ++round) EXPECT_THAT(pool.run([] { return setting; }), ElementsAre(7, 7));
}

TEST(Pool, StartsLazilyAndCanBeGlobal) {
  const Shared<int> starts;
  const Pool idle({.workers = 2}, Task([](Shared<int> count) { count.add(1); }, starts));
  EXPECT_THAT(global_pool.run([](const std::string& text) { return text.size(); }, std::string(1 << 20, 'x')),
              ElementsAre(1 << 20, 1 << 20));
  EXPECT_EQ(starts.get(), 0);
}

TEST(Pool, CanBeUsedFromAnotherPoolsTask) {
  const auto count_inner = [](Shared<int> calls) {
    return global_pool.run([](Shared<int> count) { return count.add(1); }, calls).size();
  };
  const Shared<int> calls;
  EXPECT_THAT(global_pool.run(count_inner, calls), ElementsAre(2, 2));
  EXPECT_EQ(calls.get(), 4);
}

TEST(Pool, ADeathComesWithItsStackAndTheNextCallStartsAfresh) {
  Pool pool({.workers = 2});
  EXPECT_THAT([&] { pool.run(crash_rank_one); },
              ThrowsMessage<UnexpectedExit>(
                  AllOf(HasSubstr("worker-1 died of SIGSEGV"), HasSubstr("crash_rank_one at "))));
  EXPECT_THROW(pool.run([] { _exit(0); }), UnexpectedExit);
  EXPECT_EQ(pool.run(own_pid).size(), 2);
}

TEST(Pool, ACallThatHangsTimesOutWithItsCulprit) {
  Pool pool({.workers = 3}, Task([] { barrier(); }), {.timeout = 3s});
  EXPECT_THAT([&] { pool.run([] { this_task().rank == 1 ? static_cast<void>(pause()) : barrier(); }); },
              ThrowsMessage<TimedOut>(HasSubstr("worker-[0,2] wait at a barrier; worker-1 has not arrived")));
}

TEST(Pool, ANestedClusterGetsItsStacksFromTheOuterSupervisor) {
  const Result outer = run({.workers = 1}, [] {
    EXPECT_THAT(Cluster({.workers = 2}, crash_rank_one).wait(), CrashedIn("worker-1", {"crash_rank_one"}));
    const Shared<bool> started;
    Cluster sleeper({.workers = 1}, {[](Shared<bool> flag) { flag.set(true), pause(); }, started});
    sleeper.start();
    started.wait_for(true);
    EXPECT_THAT(sleeper.wait(10ms), HungIn("worker-0", {"run_call"}));
  });
  EXPECT_THAT(outer, Passed());
}

}  // namespace
