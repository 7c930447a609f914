// What TensorFlow's MultiProcessRunner promises, a test for each behaviour, and where derail goes beyond it.
#include <fmt/core.h>
#include <gtest/gtest-spi.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "derail/testing/testing.h"
#include "support/program.h"

namespace {

using namespace derail::testing;
using namespace std::chrono_literals;
using derail::InputError;
using derail::RestartPolicy;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;
using testing::ThrowsMessage;

std::string own_role() { return this_task().role; }
void fail() { throw std::invalid_argument("bad shape"); }

[[gnu::noinline]] void sleep_for_ever() {
  while (getpid() != 0) pause();
}

[[gnu::noinline]] __attribute__((no_sanitize("undefined"))) void dereference_null() {
  static int* volatile nowhere = nullptr;
  *nowhere = 1;
}

void announce_and_sleep(Shared<int> started) {
  fmt::print("going to sleep\n");
  started.add(1);
  sleep_for_ever();
}

// Prints its first line, and its last only once the gate is open.
void iterate(Shared<int> started, Shared<bool> gate) {
  fmt::print("iteration 0\n");
  started.add(1);
  gate.wait_for(true);
  fmt::print("iteration 9\n");
}

template <typename Error>
Error error_of(Cluster& cluster, derail::Timeout timeout = default_timeout) {
  try {
    cluster.join(timeout);
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("join() did not throw");
}

TEST(Cluster, EveryTaskReturnsItsValue) {
  EXPECT_THAT(run({.chief = 1, .workers = 2, .ps = 3}, [] { return barrier(), own_role(); }, {.grace = 2min})
                  .values<std::string>(),
              ElementsAre(Pair("chief-0", "chief"), Pair("ps-0", "ps"), Pair("ps-1", "ps"),
                          Pair("ps-2", "ps"), Pair("worker-0", "worker"), Pair("worker-1", "worker")));
}

TEST(Cluster, AnExceptionComesBackWithTypeTextAndTask) {
  EXPECT_THAT([] { run({.ps = 1}, fail); },
              ThrowsMessage<TaskThrew>(HasSubstr("ps-0 threw std::invalid_argument: bad shape")));
}

TEST(Cluster, ASecondRunSeesNothingOfTheFirst) {
  run({.workers = 2}, own_role);
  EXPECT_THAT(run({.workers = 2}, [] {}).values<std::string>(), testing::IsEmpty());
}

TEST(Cluster, ArgumentsArriveIntact) {
  using Table = std::map<std::string, std::vector<double>>;
  const Table table = {{std::string("a\0b", 3), {1.5, -2}}, {"", {}}};
  const auto echo = [](int number, const std::string& text, const std::optional<Table>& more) {
    return std::tuple(number, text, more);
  };
  const Result result = run({.workers = 1}, {echo, 7, "text", std::optional(table)});
  EXPECT_EQ((result.value<std::tuple<int, std::string, std::optional<Table>>>("worker-0")),
            std::tuple(7, std::string("text"), std::optional(table)));
  EXPECT_THAT([&] { result.value<int>("worker-0"); }, ThrowsMessage<derail::Error>(HasSubstr("not int")));
}

TEST(Cluster, OutputIsCapturedWithPrefixes) {
  const Result result = run({.workers = 2}, [] { return fmt::print("something printed\n"), 5; });
  EXPECT_THAT(result.output(),
              testing::AnyOf("[worker-0]: something printed\n[worker-1]: something printed\n",
                             "[worker-1]: something printed\n[worker-0]: something printed\n"));
  EXPECT_EQ(result.value<int>("worker-1"), 5);
}

TEST(Cluster, TerminatingOneTaskLeavesTheOtherToFinish) {
  const Shared<int> started;
  const Shared<bool> gate;
  Cluster cluster({.workers = 2}, {iterate, started, gate});
  cluster.start();
  started.wait_for(2);
  cluster.terminate("worker-0");
  gate.set(true);
  EXPECT_THAT(cluster.join(),
              AllOf(Printed("worker-0", "iteration 0"), Not(Printed("worker-0", "iteration 9")),
                    Printed("worker-1", "iteration 9")));
}

TEST(Cluster, ATerminatedTaskCanBeStartedAgain) {
  const Shared<int> started;
  const Shared<bool> gate;
  Cluster cluster({.workers = 1}, {iterate, started, gate});
  cluster.start();
  started.wait_for(1);
  cluster.terminate("worker-0");
  cluster.start("worker-0");
  gate.set(true);
  EXPECT_EQ(cluster.join().output(),
            "[worker-0]: iteration 0\n[worker-0]: iteration 0\n[worker-0]: iteration 9\n");
}

TEST(Cluster, OutputStreamsFromAllTasksAndFromAddedOnes) {
  const auto talk = [] {
    fmt::print("print {}\n", this_task().name);
    fmt::print(stderr, "log {}\n", this_task().name);
  };
  testing::internal::CaptureStdout();
  Cluster cluster({.workers = 2, .ps = 2}, talk, {.stream_output = true});
  cluster.start();
  cluster.start("worker-2");
  cluster.start("ps-2");
  const Result result = cluster.join();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), result.output());
  for (const std::string task : {"worker-0", "worker-1", "worker-2", "ps-0", "ps-1", "ps-2"}) {
    EXPECT_THAT(result, AllOf(Printed(task, "^print " + task), Printed(task, "^log " + task)));
  }
  EXPECT_THAT(result, Not(Printed("all", "-3")));
}

TEST(Cluster, OneTaskCanRunInTheTestsOwnProcess) {
  const auto meet = [] {
    if (this_task().role != "evaluator") barrier();
    fmt::print("{} was here\n", this_task().name);
    return getpid();
  };
  Cluster cluster({.workers = 2}, meet);
  cluster.start_in_process_as("worker-0");
  cluster.start("evaluator-0");
  const Result result = cluster.join();
  EXPECT_EQ(result.value<pid_t>("worker-0"), getpid());
  EXPECT_NE(result.value<pid_t>("worker-1"), getpid());
  EXPECT_THAT(result, AllOf(Printed("worker-1", "was here"), Printed("evaluator-0", "was here"),
                            Not(Printed("worker-0", "."))));
  EXPECT_FALSE(derail::Worker::current().is_supervised());
}

TEST(Cluster, TerminatingAllDoesNotHideAnEarlierException) {
  Cluster cluster({.workers = 1, .ps = 1}, sleep_for_ever);
  cluster.assign("worker", fail);
  cluster.start();
  while (cluster.is_running("worker-0")) std::this_thread::yield();
  cluster.terminate_all();
  EXPECT_EQ(error_of<TaskThrew>(cluster).thrown().message, "bad shape");
}

TEST(Cluster, TheBarrierHoldsAllTasksOfTheSpec) {
  const auto meet = [](Shared<int> arrived) {
    arrived.add(1);
    barrier();
    EXPECT_EQ(arrived.get(), 4);
  };
  run({.workers = 2, .ps = 1, .evaluator = 1}, {meet, Shared<int>()});
}

TEST(Cluster, TheBarrierIsNotDefinedInTheTest) {
  EXPECT_THAT([] { barrier(); }, ThrowsMessage<derail::Error>(HasSubstr("barrier is not defined")));
}

TEST(Cluster, ATimeOutCarriesOutputAndStacks) {
  const Shared<int> started;
  Cluster cluster({.workers = 1}, {announce_and_sleep, started});
  cluster.start();
  started.wait_for(1);
  const auto error = error_of<TimedOut>(cluster, 300ms);
  EXPECT_THAT(error.what(), AllOf(HasSubstr("did not end within 300 ms"),
                                  HasSubstr("[worker-0]: going to sleep"), HasSubstr("announce_and_sleep")));
  EXPECT_THAT(error.result(), HungIn("worker-0", {"announce_and_sleep"}));
}

TEST(Cluster, ASegfaultIsAnError) {
  Cluster cluster({.workers = 1}, dereference_null);
  const auto error = error_of<UnexpectedExit>(cluster);
  EXPECT_THAT(error.what(), AllOf(HasSubstr("worker-0 died of SIGSEGV (Segmentation fault)"),
                                  HasSubstr("dereference_null at ")));
  EXPECT_THAT(error.result(), AllOf(DiedOf("worker", SIGSEGV), CrashedIn("worker-0", {"dereference_null"})));
}

TEST(Cluster, TheChiefsSegfaultIsAnErrorAndEndsASleepingWorker) {
  Cluster cluster({.chief = 1, .workers = 1}, sleep_for_ever, {.grace = 50ms});
  cluster.assign("chief", dereference_null);
  EXPECT_THAT(error_of<UnexpectedExit>(cluster).what(),
              testing::StartsWith("chief-0 died of SIGSEGV (Segmentation fault)"));
  EXPECT_FALSE(cluster.is_running("worker-0"));
}

TEST(Cluster, TheChiefsExitCodeIsReported) {
  Cluster cluster({.chief = 1, .workers = 1}, sleep_for_ever, {.grace = 50ms});
  cluster.assign("chief", [] { _exit(20); });
  EXPECT_THAT(error_of<UnexpectedExit>(cluster).what(), testing::StartsWith("chief-0 exited with code 20"));
}

TEST(Cluster, AWorkersExitCodeIsReported) {
  Cluster cluster({.workers = 1}, Task::command({"sh", "-c", "exit 10"}));
  EXPECT_THAT(error_of<UnexpectedExit>(cluster).result(), ExitedWith("worker-0", 10));
  EXPECT_EQ(cluster.exit_status("worker-0")->code, 10);
}

TEST(Cluster, ATaskThatFailsOnceIsRestarted) {
  const Shared<int> starts;
  const auto flaky = [](Shared<int> count) {
    if (count.add(1) == 1) fail();
  };
  run({.workers = 1}, {flaky, starts}, {.restart = RestartPolicy::task});
  EXPECT_EQ(starts.get(), 2);
}

void count_and_fail(Shared<int> starts) {
  starts.add(1);
  fail();
}

TEST(Cluster, ATaskThatAlwaysFailsReportsItsExceptionAtTheTimeOut) {
  const Shared<int> starts;
  Cluster cluster({.workers = 1}, {count_and_fail, starts},
                  {.restart = RestartPolicy::task, .max_restarts = 1000000});
  cluster.start();
  starts.wait_for(2);
  EXPECT_EQ(error_of<TaskThrew>(cluster, 50ms).thrown().message, "bad shape");
}

TEST(Cluster, TheChiefsSuccessEndsRestarts) {
  const Shared<int> starts;
  Cluster cluster({.chief = 1, .workers = 1}, {count_and_fail, starts},
                  {.restart = RestartPolicy::task, .max_restarts = 1000000});
  cluster.assign("chief", {[](Shared<int> count) { count.wait_for(2); }, starts});
  EXPECT_EQ(error_of<TaskThrew>(cluster).thrown().who.task, "worker-0");
}

TEST(Cluster, TwoKillsInARowAreBothRecoveredFrom) {
  const Shared<int> started;
  const Shared<bool> gate;
  Cluster cluster({.workers = 2}, {iterate, started, gate}, {.restart = RestartPolicy::task});
  cluster.start();
  started.wait_for(2);
  const int first = *cluster.pid("worker-1");
  kill(first, SIGKILL);
  started.wait_for(3);
  EXPECT_NE(cluster.pid("worker-1"), first);
  kill(*cluster.pid("worker-0"), SIGKILL);
  started.wait_for(4);
  gate.set(true);
  EXPECT_THAT(cluster.join(), AllOf(Printed("worker-0", "iteration 9"), Printed("worker-1", "iteration 9")));
}

TEST(Cluster, ATerminatedTaskIsRestartedUnderThatPolicy) {
  const Shared<int> started;
  const Shared<bool> gate;
  Cluster cluster({.workers = 1}, {iterate, started, gate}, {.restart = RestartPolicy::task});
  cluster.start();
  started.wait_for(1);
  cluster.terminate("worker-0");
  gate.set(true);
  cluster.join();
  EXPECT_EQ(started.get(), 2);
}

TEST(Cluster, AnExceptionOutranksATimeOut) {
  Cluster cluster({.workers = 1, .ps = 1}, sleep_for_ever);
  cluster.assign("ps", fail);
  cluster.start();
  while (cluster.is_running("ps-0")) std::this_thread::yield();
  EXPECT_EQ(error_of<TaskThrew>(cluster, 50ms).thrown().who.task, "ps-0");
}

TEST(Cluster, KnowsWhetherAProcessExists) {
  Cluster cluster({.workers = 2}, sleep_for_ever);
  EXPECT_EQ(cluster.pid("worker-0"), std::nullopt);
  cluster.start("worker-0");
  EXPECT_TRUE(cluster.is_running("worker-0"));
  EXPECT_TRUE(derail::test::is_alive(*cluster.pid("worker-0")));
  EXPECT_THROW(cluster.is_running("worker-1"), InputError);
  cluster.inject({"freeze", "worker-0"});
  cluster.terminate("worker-0");
  EXPECT_EQ(cluster.exit_status("worker-0")->signal, SIGKILL);
}

// The task fails only once the test has gone on to join.
TEST(Cluster, WithoutATimeOutALateErrorIsReported) {
  const Shared<bool> joining;
  Cluster cluster({.workers = 1}, {[](Shared<bool> gate) { gate.wait_for(true), fail(); }, joining});
  cluster.start();
  joining.set(true);
  EXPECT_THAT(error_of<TaskThrew>(cluster, std::nullopt).result(), Not(HasFinding("timeout")));
}

TEST(Cluster, GpusCanBeDealtOut) {
  const auto seen_of = [](const std::string& all, bool share) {
    const auto visible = [] { return std::getenv("CUDA_VISIBLE_DEVICES"); };
    return run({.workers = 2}, visible, {.environment = {{"CUDA_VISIBLE_DEVICES", all}}, .share_gpus = share})
        .values<std::string>();
  };
  EXPECT_THAT(seen_of("0,1", false), ElementsAre(Pair("worker-0", "0"), Pair("worker-1", "1")));
  EXPECT_THAT(seen_of("0,1,2,3", false), ElementsAre(Pair("worker-0", "0,2"), Pair("worker-1", "1,3")));
  EXPECT_THAT(seen_of("0,1", true), ElementsAre(Pair("worker-0", "0,1"), Pair("worker-1", "0,1")));
}

TEST(Cluster, AnOutsideSigkillAndTheRunTimeLimitAreErrors) {
  EXPECT_THROW(run({.workers = 1}, [] { raise(SIGKILL); }), UnexpectedExit);
  EXPECT_THROW(run({.workers = 1}, sleep_for_ever, {.timeout = 50ms}), TimedOut);
}

TEST(Cluster, TheCrashIsReportedRatherThanItsFallout) {
  Cluster cluster({.workers = 3}, [] { this_task().rank == 2 ? dereference_null() : barrier(); });
  EXPECT_THAT(error_of<UnexpectedExit>(cluster).what(), testing::StartsWith("worker-2 died of SIGSEGV"));
}

TEST(Cluster, AFailedExpectationFailsTheTestEvenAfterACrashOrWithoutAJoin) {
  const auto doubt = [] {
    EXPECT_EQ(1 + 1, 3);
    dereference_null();
  };
  EXPECT_NONFATAL_FAILURE(Cluster({.ps = 1}, doubt).wait(), "[ps-0]: Expected equality");
  const auto abandon = [&] {
    const Shared<int> done;
    const auto doubt_and_sleep = [](Shared<int> count) {
      EXPECT_EQ(1 + 1, 3);
      announce_and_sleep(count);
    };
    Cluster cluster({.ps = 1}, {doubt_and_sleep, done});
    cluster.start();
    done.wait_for(1);
  };
  EXPECT_NONFATAL_FAILURE(abandon(), "[ps-0]: Expected equality");
}

TEST(Cluster, AFaultThatNeverFiresIsAnError) {
  EXPECT_THAT(
      [] {
        run({.workers = 1}, [] {}, {.faults = {{"kill", "all", {.step = 9}}}});
      },
      ThrowsMessage<ClusterError>(HasSubstr("fault-not-fired")));
}

TEST(Cluster, AFunctionThatExitsHalfwayIsAnError) {
  EXPECT_THAT([] { run({.workers = 1}, [] { _exit(0); }); },
              ThrowsMessage<ClusterError>(HasSubstr("before its function had returned")));
}

TEST(Cluster, EachRunKeepsItsOwnReports) {
  const auto count = [](Shared<int> runs) {
    const int number = runs.add(1);
    derail::Worker::current().step(1, {{"trial", number == 2 ? 1.0 : 0.0}});
    EXPECT_NE(number, 1);
    return number;
  };
  std::optional<Result> result;
  EXPECT_NONFATAL_FAILURE(result = Cluster({.workers = 1}, {count, Shared<int>()}, {.baseline = true}).wait(),
                          "[worker-0 in the baseline]");
  EXPECT_EQ(result->value<int>("worker-0"), 2);
  EXPECT_THAT(*result, HasFinding("diverged"));
}

TEST(Cluster, NeitherAForksFailureNorAnUnjoinedCrashNorASkipIsLost) {
  const auto doubt_in_fork = [] {
    if (fork() == 0) {
      EXPECT_EQ(1 + 1, 3);
      _exit(0);
    }
  };
  EXPECT_NONFATAL_FAILURE(run({.workers = 1}, doubt_in_fork, {.grace = 2min}), "[a fork of worker-0]");
  const auto abandon = [] {
    Cluster cluster({.workers = 1}, dereference_null);
    cluster.start();
    while (cluster.is_running("worker-0")) std::this_thread::yield();
  };
  EXPECT_NONFATAL_FAILURE(abandon(), "nobody joined");
  testing::TestPartResultArray results;
  {
    const testing::ScopedFakeTestPartResultReporter reporter(&results);
    run({.workers = 1}, [] { GTEST_SKIP() << "no GPU"; });
  }
  ASSERT_EQ(results.size(), 1);
  EXPECT_TRUE(results.GetTestPartResult(0).skipped());
}

const Shared<int> global_count(10);

TEST(Cluster, AGlobalSharedValueIsShared) {
  run({.workers = 2}, [] { global_count.add(1); });
  EXPECT_EQ(global_count.get(), 12);
}

TEST(Cluster, MisuseIsRefused) {
  EXPECT_THROW(Cluster({.chief = 2}, fail), InputError);
  EXPECT_THROW(run({.workers = 1}, Task::command({"no-such-program"})), InputError);
  EXPECT_THROW(run({.workers = 1}, fail, {.faults = {{"explode"}}}), InputError);
  Cluster cluster({.workers = 1}, sleep_for_ever);
  cluster.start();
  EXPECT_THROW(cluster.start(), InputError);
  EXPECT_THROW(cluster.start("worker-0"), InputError);
  EXPECT_THROW(cluster.terminate("worker-5"), InputError);
  cluster.terminate_all();
  cluster.join();
  EXPECT_THROW(cluster.join(), InputError);
  EXPECT_THROW(cluster.start("worker-0"), InputError);
}

TEST(Cluster, IsSafeAmongThreads) {
  std::atomic<bool> done = false;
  std::thread churn([&] {
    while (!done) std::make_unique<std::string>(1000, 'x').reset();
  });
  std::vector<std::thread> users;
  for (int user = 0; user < 4; ++user) {
    users.emplace_back([user] {
      EXPECT_EQ(run({.workers = 2}, {[](int number) { return number; }, user}).value<int>("worker-1"), user);
    });
  }
  for (std::thread& user : users) user.join();
  done = true;
  churn.join();
}

TEST(Matchers, EachCanFailAndSaysWhy) {
  const Result result = Cluster({.workers = 1}, [] { fmt::print("hello\n"), dereference_null(); }).wait();
  for (const ResultMatcher& wrong : {Passed(), HasFinding("leak"), DiedOf("worker-0", SIGABRT),
                                     ExitedWith("all", 0), CrashedIn("worker-0", {"fail"}), HungIn("all", {}),
                                     HungOn("worker-0"), Printed("worker-0", "goodbye"), ResumedAt(1)}) {
    EXPECT_NONFATAL_FAILURE(EXPECT_THAT(result, wrong), "dereference_null at ");
    EXPECT_NONFATAL_FAILURE(EXPECT_THAT(result, wrong), ", but ");
  }
  for (const ResultMatcher& unanswerable : {DiedOf("wroker", SIGSEGV), Printed("ps", "."), MatchesBaseline()})
    EXPECT_THROW(unanswerable.Matches(result), InputError);
  EXPECT_THROW(HasFinding("crashed"), InputError);
  EXPECT_THAT(Cluster({.workers = 2}, Task::command({"sh", "-c", "exit $RANK"})).wait(),
              Not(ExitedWith("all", 0)));
  const auto leak = [] {
    if (fork() == 0) sleep_for_ever();
  };
  EXPECT_THAT(Cluster({.workers = 1}, leak, {.grace = 50ms}).wait(), Not(LeftNothingBehind()));
  const auto drift = [] {
    derail::Worker::current().step(1, {{"attempt", static_cast<double>(this_task().attempt)}});
  };
  EXPECT_THAT(
      Cluster({.workers = 1}, drift,
              {.faults = {{"kill", "all", {.step = 1}}}, .restart = RestartPolicy::task, .baseline = true})
          .wait(),
      AllOf(Not(MatchesBaseline()), HasFinding("diverged")));
}

}  // namespace
