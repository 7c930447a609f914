// Each expectation with a job that meets it and one that does not.
#include <fmt/core.h>

#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;

class Expect : public Sandbox {
 protected:
  void holds_only(const std::string& command, int count, const std::string& keys, const std::string& met,
                  const std::vector<std::string>& unmet, const std::string& kind = "expectation") const {
    EXPECT_THAT(play(command, count, fmt::format("{}\nexpect: {{{}}}", keys, met)), Passes()) << met;
    for (const std::string& each : unmet) {
      const Played played = play(command, count, fmt::format("{}\nexpect: {{{}}}", keys, each));
      EXPECT_EQ(played.verdict(), Verdict::fail) << each;
      EXPECT_THAT(played.kinds(), ::testing::Contains(kind)) << played.summary();
    }
  }
};

const std::string killed =
    "checkpoints: ckpt\nrestart: group\nfaults: {do: kill, target: worker-1, when: {step: 11}}";

TEST_F(Expect, Outcome) {
  holds_only("exit 3", 1, "", "outcome: failed", {"outcome: hung"});
  holds_only("'true'", 1, "", "", {"outcome: failed", "outcome: timed-out"});
  holds_only("[sleep, 1000]", 1, "timeout: 100ms", "outcome: timed-out", {"outcome: failed"});
}

TEST_F(Expect, AFaultWithoutARestartDoesNotPassByDefault) {
  EXPECT_THAT(play("[member, points]", 1, "faults: {do: kill, when: {step: 2}}").summary(),
              HasSubstr("FAIL case: expectation: the outcome is 'failed'"));
}

TEST_F(Expect, Crashes) {
  holds_only(
      "[crasher, segfault]", 1, "", "outcome: failed, crashes: {signal: segv, stack: [Layer::update, main]}",
      {"outcome: failed, crashes: {signal: SIGABRT}", "outcome: failed, crashes: {stack: [main, train_step]}",
       "outcome: failed, crashes: {stack: [step]}", "outcome: failed, crashes: {attempt: 1}"});
}

TEST_F(Expect, ExitCodes) {
  holds_only("exit $((RANK * 7))", 2, "grace: 2m", "outcome: failed, exit_codes: {worker-0: 0, worker-1: 7}",
             {"outcome: failed, exit_codes: {worker: 7}"});
}

TEST_F(Expect, NoExitCodeOfATaskThatWasNotStartedAgain) {
  const Played played = play_file(write("case.yaml", R"(
roles: {worker: {count: 2, resume_count: 1, command: 'echo up; test $DERAIL_ATTEMPT = 1 || exec sleep 1000'}}
restart: group
faults: {do: kill, target: worker-1, when: {output: up}}
expect: {exit_codes: {worker-1: 0}}
)"));
  EXPECT_THAT(played, IsInconclusiveWith("not-checked"));
  EXPECT_THAT(played.summary(), HasSubstr("the exit code of worker-1 was not checked"));
}

TEST_F(Expect, Hang) {
  holds_only(
      "[member, points]", 1, "hang_timeout: 1s\nstart_timeout: none\nfaults: {do: hang, when: {step: 1}}",
      "outcome: hung, hang: {culprit: worker-0, stack: [points]}", {"outcome: hung, hang: {stack: [sums]}"});
  holds_only("'true'", 1, "", "", {"hang: true"});
}

TEST_F(Expect, Output) {
  holds_only("echo rank $RANK", 2, "",
             "output: {present: [{task: worker-1, pattern: rank 1}], absent: rank 2}",
             {"output: rank 2", "output: {task: worker-0, pattern: rank 1}", "output: {absent: rank}"});
}

TEST_F(Expect, Files) {
  holds_only("touch made-1", 1, "", "files: {present: 'made-*', absent: other}",
             {"files: {present: other}", "files: {absent: made-1}"});
  holds_only("[derail-trainer]", 2, killed, "files_after_fault: {present: ckpt/backup}",
             {"files_after_fault: {absent: ckpt/backup}"});
}

TEST_F(Expect, AFileThatCameWithTheSourceProvesNothing) {
  write("stale", "");
  EXPECT_THAT(play("'true'", 1, "expect: {files: {present: stale}}"), IsInconclusiveWith("not-checked"));
  EXPECT_THAT(play("touch -d tomorrow stale", 1, "expect: {files: {present: stale}}"), Passes());
}

TEST_F(Expect, WhereTheJobResumes) {
  holds_only("[derail-trainer]", 2, killed, "resumed_at: 8, max_lost_steps: 3",
             {"resumed_at: 9", "max_lost_steps: 2"}, "lost-progress");
  holds_only("[derail-trainer]", 2, killed, "resumed_at: [8]", {"resumed_at: 7", "resumed_at: [8, 8]"});
  EXPECT_THAT(play("'true'", 1, "expect: {resumed_at: 4}"), IsInconclusiveWith("not-checked"));
}

TEST_F(Expect, Deadlines) {
  holds_only("[derail-trainer]", 2, killed, "peers_exit_within: 2m, recovered_within: 2m",
             {"recovered_within: 1us"});
  holds_only("[sleep, 1000]", 2, "grace: 10ms\nfaults: {do: kill, target: worker-1, when: {after: 0}}",
             "outcome: failed", {"outcome: failed, peers_exit_within: 50ms"});
}

TEST_F(Expect, DeadlinesDoNotHoldForWantOfAnythingToTime) {
  holds_only("[derail-trainer]", 1, "checkpoints: ckpt\nfaults: {do: corrupt, when: {step: 12}}",
             "recovered_within: 2m", {"recovered_within: 1us"});
  const Path file = write("served.yaml", R"(
roles: {worker: {command: [sleep, 1000]}, server: {command: [sleep, 1000], service: true}}
grace: 10ms
faults: {do: kill, target: worker-0, when: {after: 0}}
expect: {outcome: failed, peers_exit_within: 50ms})");
  EXPECT_THAT(play_file(file), IsInconclusiveWith("not-checked"));
}

TEST_F(Expect, ADiskThatIsReallyFullIsNotTheJobsFault) {
  const std::string job = "env LC_ALL=C cp /bin/sh /dev/full";
  EXPECT_EQ(play(job).verdict(), Verdict::inconclusive);
  EXPECT_EQ(play(job, 1, "expect: {findings: bad-exit}").verdict(), Verdict::inconclusive);
}

TEST_F(Expect, Findings) {
  holds_only("exit 3", 1, "", "findings: bad-exit", {"findings: [bad-exit, leak]"});
  EXPECT_THAT(play("crasher segfault; exit 0", 1, "expect: {findings: bad-exit}").kinds(),
              ::testing::Contains("crash"));
}

TEST_F(Expect, ABaselineThatIsNoUseIsInconclusive) {
  const std::string same = "expect: {same_as_baseline: out}";
  EXPECT_THAT(play("exit 1", 1, same), IsInconclusiveWith("baseline-failed"));
  write("out", "a stale file must not stand in for the output");
  EXPECT_THAT(play("'true'", 1, same), IsInconclusiveWith("baseline-failed"));
  EXPECT_THAT(play("echo $$ > out", 1, same), IsInconclusiveWith("not-repeatable"));
  EXPECT_THAT(play("'true'", 1, "expect: {same_as_baseline: true}"), IsInconclusiveWith("not-checked"));
}

TEST_F(Expect, Tolerance) {
  const std::string job =
      "if [ $DERAIL_ATTEMPT = 0 ]; then member points; fi && echo 1.000$DERAIL_ATTEMPT > out.json";
  holds_only(job, 1, "restart: group\nfaults: {do: kill, when: {step: 5}}",
             "same_as_baseline: out.json, tolerance: 1e-3",
             {"same_as_baseline: out.json", "same_as_baseline: out.json, tolerance: 1e-6"}, "diverged");
}

}  // namespace
}  // namespace derail::test
