// Every kind of fault on real processes, with the worker library and without it.
#include <fmt/core.h>

#include "support/sandbox.h"
#include "support/sanitizers.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Case {
  std::string name;
  std::string fault;
  std::string plain_ending;
  std::string library_ending;
  std::string extra;
};

class EachFault : public Sandbox, public ::testing::WithParamInterface<Case> {};

constexpr const char* training = "checkpoints: ckpt\nprogress: 'step (?P<step>\\d+) loss (?P<loss>\\S+)'\n";

TEST_P(EachFault, IsRecoveredFromByAJobThatLinksNothing) {
  const Played played = play("[stepper]", 1,
                             fmt::format(R"({}env: {{WAIT_IN_RUN: 1}}
restart: group
faults: [{{{}, when: {{step: 7}}}}]
expect: {{same_as_baseline: final.json, resumed_at: 4}}
{})",
                                         training, GetParam().fault, GetParam().extra));
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.ending("worker-0"), GetParam().plain_ending);
  EXPECT_EQ(played.ending("worker-0", 1), "0 own");
}

TEST_P(EachFault, FiresInsideTheCallWithTheLibrary) {
  if (is_sanitized && GetParam().name == "out_of_memory")
    GTEST_SKIP() << "a sanitizer ends a program that runs out of address space, where new would throw";
  const Played played = play("[member, points]", 1,
                             fmt::format("restart: group\nfaults: [{{{}, when: {{step: 3}}}}]\n{}",
                                         GetParam().fault, GetParam().extra));
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.ending("worker-0"), GetParam().library_ending);
  const std::string log = read_file(outside() / "report/logs/worker-0.attempt-0.log");
  EXPECT_THAT(log, HasSubstr("passed step 2"));
  EXPECT_THAT(log, Not(HasSubstr("passed step 3")));
}

constexpr const char* watchdog = "hang_timeout: 2s\nstart_timeout: none";

INSTANTIATE_TEST_SUITE_P(
    Faults, EachFault,
    ::testing::Values(Case{"segfault", "do: segfault", "SIGSEGV injected", "SIGSEGV injected"},
                      Case{"abort", "do: Abort", "SIGABRT injected", "SIGABRT injected"},
                      Case{"stack_overflow", "do: stack-overflow", "SIGSEGV injected", "SIGSEGV injected"},
                      Case{"kill", "do: kill", "SIGKILL injected", "SIGKILL injected"},
                      Case{"exit", "do: exit, code: 42", "42 injected", "42 injected"},
                      Case{"signal", "do: signal, signal: usr2", "SIGUSR2 injected", "SIGUSR2 injected"},
                      Case{"out_of_memory", "do: out-of-memory", "SIGKILL injected", "SIGABRT injected"},
                      Case{"preempt", "do: preempt, grace: 5m", "SIGTERM injected", "SIGTERM injected"},
                      Case{"interrupt", "do: interrupt", "SIGINT injected", "SIGABRT injected"},
                      Case{"hang", "do: hang", "SIGKILL stopped", "SIGKILL stopped", watchdog},
                      Case{"freeze", "do: freeze", "SIGKILL stopped", "SIGKILL stopped", watchdog}),
    [](const auto& each) { return each.param.name; });

class Faults : public Sandbox {
 protected:
  Played stepper(const std::string& bug, const std::string& rest, int waiting_run = 0) const {
    return play(fmt::format("[stepper, '{}']", bug), 1,
                fmt::format("{}env: {{WAIT_IN_RUN: {}}}\n{}", training, waiting_run, rest));
  }
};

TEST_F(Faults, AnInjectedCrashShowsWhereTheJobWas) {
  for (const char* kind : {"segfault", "stack-overflow"}) {
    remove_tree(outside() / "ledger");
    EXPECT_THAT(stepper("", fmt::format("faults: [{{do: {}, when: {{step: 7}}}}]\nexpect: {{outcome: failed, "
                                        "crashes: {{stack: [main]}}}}",
                                        kind)),
                Passes());
  }
}

TEST_F(Faults, PreemptionEndsInSigkillAndRelaunchesAfterExitZero) {
  EXPECT_EQ(
      stepper("ignores-sigterm", "faults: [{do: preempt, grace: 20ms, when: {step: 7}}]").ending("worker-0"),
      "SIGKILL injected");
  remove_tree(outside() / "ledger");
  const Played quiet =
      stepper("leaves-quietly",
              "faults: [{do: preempt, grace: 5m, when: {step: 7}}]\nexpect: {files: {present: final.json}}");
  EXPECT_THAT(quiet, Passes());
  EXPECT_EQ(quiet.ending("worker-0"), "0 injected");
  remove_tree(outside() / "ledger");
  EXPECT_EQ(stepper("leaves-quietly", "faults: [{do: preempt, grace: 5m, when: {step: 7}}]\nrelaunch: false")
                .ending("worker-0", 1),
            "none");
}

// The job waits at step 7 until it gets the SIGCONT or SIGUSR1 that these faults end in.
TEST_F(Faults, SomeAreSurvivedInPlace) {
  for (const char* fault : {"freeze, for: 20ms", "slow, by: 5ms", "signal, signal: SIGUSR1"}) {
    remove_tree(outside() / "ledger");
    const Played played = stepper("", fmt::format("faults: [{{do: {}, when: {{step: 7}}}}]", fault));
    EXPECT_THAT(played, Passes());
    EXPECT_EQ(played.ending("worker-0"), "0 own") << fault;
  }
}

// A sleep never ends early, so this bound holds under any load.
TEST_F(Faults, SlowHoldsALibraryJobBackAtEachStep) {
  const Played played = play("[member, points]", 1, "faults: [{do: slow, by: 30ms, when: {step: 2}}]");
  const auto steps = played.history().all<StepReported>();
  ASSERT_EQ(steps.size(), 5);
  EXPECT_GE(steps[4].time - steps[1].time, std::chrono::milliseconds(90));
}

TEST_F(Faults, OutOfMemoryMakesAllocationsFail) {
  write("job.py",
        "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, "
        "[10])\nprint('ready')\nsignal.sigwait([10])\nbytearray(1 << 28)\n");
  EXPECT_THAT(play("[python3, job.py]", 1, R"(faults:
  - {do: out-of-memory, headroom: 8MiB, grace: 5m, when: {output: ready}}
  - {do: signal, signal: 10, when: {output: ready}}
expect: {outcome: failed, output: MemoryError})"),
              Passes());
}

TEST_F(Faults, EveryTriggerFires) {
  for (const char* when :
       {"output: 'loss \\d+', nth: 7", "step: 7, delay: 10ms", "after: 10ms", "after: 0"}) {
    remove_tree(outside() / "ledger");
    EXPECT_EQ(stepper("", fmt::format("faults: [{{do: kill, when: {{{}}}}}]", when)).ending("worker-0"),
              "SIGKILL injected")
        << when;
  }
  EXPECT_EQ(play("echo epoch 2; exec sleep 1000", 1,
                 "progress: 'epoch (?P<epoch>\\d+)'\nfaults: {do: kill, when: {epoch: 2}}")
                .ending("worker-0"),
            "SIGKILL injected");
  EXPECT_EQ(play("[member, points]", 1, "faults: {do: kill, when: {point: mine, nth: 3}}")
                .history()
                .all<StepReported>()
                .size(),
            2);
}

TEST_F(Faults, HitTheWorkloadRatherThanItsShell) {
  const Played played =
      play("stepper | cat; echo the shell lives", 1,
           std::string(training) + "env: {WAIT_IN_RUN: 0}\nfaults: {do: segfault, when: {step: 7}}");
  EXPECT_EQ(played.history().all<Crashed>().at(0)->process.program, "stepper");
  EXPECT_THAT(played.output, HasSubstr("the shell lives"));
}

TEST_F(Faults, AWrapperCannotHideTheWorkloadsDeath) {
  const std::string keys =
      std::string(training) + "env: {WAIT_IN_RUN: 0}\nfaults: {do: segfault, when: {step: 7}}\n";
  EXPECT_THAT(play("stepper | cat", 1, keys), FailsWith("expectation"));
  remove_tree(outside() / "ledger");
  EXPECT_THAT(play("stepper | cat", 1, keys + "restart: group\nexpect: {resumed_at: 4}"), Passes());
  remove_tree(outside() / "ledger");
  const Played retried = play("until stepper; do :; done", 1, keys + "expect: {resumed_at: 4}");
  EXPECT_THAT(retried, Passes());
  EXPECT_EQ(retried.ending("worker-0", 1), "none");
}

TEST_F(Faults, PassOverAHelperInTheBackground) {
  const Played played = play(
      "mkfifo up; python3 -c 'import signal; open(\"up\", \"w\").close(); signal.pause()' & cat up; stepper; "
      "kill $!",
      1, std::string(training) + "env: {WAIT_IN_RUN: 0}\nfaults: {do: segfault, when: {step: 7}}");
  EXPECT_EQ(played.history().all<Crashed>().at(0)->process.program, "stepper");
}

TEST_F(Faults, AnIgnoredSignalExcusesNoExit) {
  EXPECT_THAT(
      play("trap 'exit 1' USR1; echo ready; while :; do :; done", 1,
           "faults: {do: signal, signal: USR1, when: {output: ready}}\ngrace: 5m\nexpect: {outcome: failed}")
          .ending("worker-0"),
      "1 injected");
  // The shell stays stopped at that call until the signal has been sent.
  const Played ignored = play("echo >mark; exit 1", 1,
                              "faults: {do: signal, signal: WINCH, when: {file: {op: create, path: mark}}}");
  EXPECT_EQ(ignored.history().all<FaultFired>().size(), 1);
  EXPECT_EQ(ignored.ending("worker-0"), "1 own");
}

TEST_F(Faults, OneThatNeverFiresIsInconclusiveAndRaisesNoAlarm) {
  const Played played =
      play("[member, points]", 1,
           "faults: {do: segfault, when: {step: 99}}\nexpect: {outcome: failed, crashes: {signal: SIGSEGV}}");
  EXPECT_THAT(played, IsInconclusiveWith("fault-not-fired"));
  EXPECT_THAT(played.summary(), HasSubstr("the last step reported was 5"));
}

TEST_F(Faults, OneThatTheJobSurvivesIsInconclusive) {
  EXPECT_THAT(play("trap 'exit 0' ABRT; echo ready; while :; do :; done", 1,
                   "faults: {do: abort, when: {output: ready}}"),
              IsInconclusiveWith("fault-not-fired"));
}

TEST_F(Faults, CorruptTruncatesFlipsAndDeletes) {
  const std::string job =
      "if [ $DERAIL_ATTEMPT = 0 ]; then printf aaaaaaaa > state; echo ready; exec sleep 1000; fi; echo "
      "\"<$(cat state)>\"";
  const auto left_by = [&](const char* how) {
    return play(job, 1,
                fmt::format(
                    "checkpoints: state\nrestart: task\nfaults: [{{do: kill, when: {{output: ready}}}}, "
                    "{{do: corrupt, how: {}, when: {{after: 0, attempt: 1}}}}]",
                    how))
        .output;
  };
  EXPECT_THAT(left_by("truncate"), HasSubstr("<aaaa>"));
  EXPECT_THAT(left_by("delete"), HasSubstr("<>"));
  EXPECT_THAT(left_by("flip"),
              ::testing::AllOf(HasSubstr("<aaaa"), Not(HasSubstr("<aaaaaaaa>")), Not(HasSubstr("<aaaa>"))));
}

TEST_F(Faults, CorruptNeverReachesAUsersFileThroughALink) {
  write_file(outside() / "data", "precious");
  std::filesystem::create_directory_symlink(outside(), folder() / "link");
  EXPECT_THAT(play("'true'", 1, "faults: {do: corrupt, path: link/data, when: {after: 0}}"),
              IsInconclusiveWith("fault-not-fired"));
  EXPECT_EQ(read_file(outside() / "data"), "precious");
}

TEST_F(Faults, BrokenRecoveryIsCaughtInAJobThatLinksNothing) {
  const std::string kill =
      "restart: group\nexpect: {same_as_baseline: final.json}\nfaults:\n- {do: kill, when: {step: 7}}\n";
  EXPECT_THAT(stepper("never-resumes", kill, 1), FailsWith("lost-progress"));
  remove_tree(outside() / "ledger");
  EXPECT_THAT(stepper("forgets-weight", kill, 1), FailsWith("diverged"));
  remove_tree(outside() / "ledger");
  write("empty-the-checkpoint", "[ $DERAIL_ATTEMPT = 0 ] || : > ckpt/state; exec stepper");
  EXPECT_THAT(play("[sh, empty-the-checkpoint]", 1, training + kill + "env: {WAIT_IN_RUN: 1}"),
              FailsWith("resume-failed"));
}

}  // namespace
}  // namespace derail::test
