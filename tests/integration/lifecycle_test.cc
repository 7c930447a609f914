#include <fmt/core.h>

#include "derail/core/text.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Lifecycle = Sandbox;

TEST_F(Lifecycle, EveryTasksExitIsJudged) {
  const Played played = play("test $DERAIL_RANK != 2 || exit 10", 3, "grace: 2m");
  EXPECT_THAT(played, FailsWith("bad-exit"));
  EXPECT_EQ(played.ending("worker-2"), "10 own");
  EXPECT_THAT(play("kill -9 $$"), FailsWith("crash"));
}

TEST_F(Lifecycle, TheFirstCauseIsToldFromItsFallout) {
  for (int round = 0; round < 20; ++round) {
    const Played played = play(
        "mkfifo p 2>&-; if [ $RANK = 1 ]; then exec 3> p; exit 4; fi; read line < p; exit 5", 2, "grace: 2m");
    ASSERT_EQ(played.ending("worker-1"), "4 own");
    ASSERT_EQ(played.ending("worker-0"), "5 fallout");
    ASSERT_EQ(played.judgement.findings.size(), 1);
  }
}

TEST_F(Lifecycle, APeersSegfaultDoesNotHideBehindAFault) {
  EXPECT_THAT(play("mkfifo p 2>&-; if [ $RANK = 1 ]; then exec 3> p; echo ready; exec sleep 1000; fi; read "
                   "line < p; exec crasher segfault",
                   2,
                   "grace: 2m\nfaults: {do: kill, target: worker-1, when: {output: ready}}\nexpect: "
                   "{outcome: failed}"),
              FailsWith("crash"));
}

TEST_F(Lifecycle, TasksKnowWhoTheyAre) {
  const std::string show =
      "echo $DERAIL_TASK $DERAIL_RANK/$DERAIL_WORLD_SIZE $DERAIL_ATTEMPT $PYTHONUNBUFFERED $A "
      "torch=$RANK,$LOCAL_RANK,$WORLD_SIZE,$MASTER_ADDR,$MASTER_PORT";
  EXPECT_THAT(play(show, 2, "env: {A: b}").output,
              ContainsRegex("worker-1 1/2 0 1 b torch=1,1,2,127.0.0.1,[0-9]+\n"));
  EXPECT_THAT(play(show).output, HasSubstr("torch=,,,,\n"));
  EXPECT_THAT(play(show, 2, "conventions: none").output, HasSubstr("torch=,,,,\n"));
  EXPECT_THAT(play(show, 1, "conventions: [torch]").output, HasSubstr("torch=0,0,1,"));
}

TEST_F(Lifecycle, AServiceIsReachedOnItsPortAndStoppedAfterTheOthers) {
  write("serve.py",
        "import os, socket\ns = socket.create_server(('127.0.0.1', "
        "int(os.environ['DERAIL_PORT'])))\nopen('up', 'w')\n"
        "while True: s.accept()[0].sendall(b'hello')\n");
  write("ask.py",
        "import os, socket\nopen('up').read()\n"
        "print(socket.create_connection(os.environ['DERAIL_SERVER_ADDRESSES'].split(':')).recv(5))\n");
  const Played played = play_file(write("case.yaml", R"(roles:
  server: {command: mkfifo up 2>&-; exec python3 serve.py, service: true}
  worker: {command: mkfifo up 2>&-; exec python3 ask.py}
expect: {output: hello})"));
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.ending("server-0"), "SIGTERM stopped");
}

TEST_F(Lifecycle, AStoppedScriptDoesNotPassOnTheEndOfAChildThatItHasKilled) {
  const Played played = play_file(write("case.yaml", R"(roles:
  server:
    command: [bash, -c, 'mkfifo up never; sh -c "kill \$\$"; echo >up; read <>never']
    service: true
  worker: {command: 'until [ -p up ]; do :; done; read line <up; echo done'}
expect: {output: done})"));
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.ending("server-0"), "SIGTERM stopped");
}

TEST_F(Lifecycle, AServiceThatDiesFailsTheJob) {
  EXPECT_THAT(play("[sleep, 1000]", 1, "  server: {command: exit 3, service: true}\ngrace: 50ms"),
              FailsWith("bad-exit"));
}

TEST_F(Lifecycle, TheChiefsEndEndsTheJob) {
  const Played played =
      play("[sleep, 1000]", 2, "  chief: {command: echo $DERAIL_RANK}\ngrace: 50ms\ntimeout: none");
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.output, "[chief-0]: 0\n");
  EXPECT_THAT(played.ending("worker-1"), HasSubstr("stopped"));
}

TEST_F(Lifecycle, RestartsATaskAloneOrTheWholeGroup) {
  const std::string job =
      "mkfifo p 2>&-; case $RANK$DERAIL_ATTEMPT in 10) exit 3;; 11) echo > p;; *) read line < p;; esac";
  const Played alone = play(job, 2, "restart: task");
  EXPECT_EQ(alone.ending("worker-0"), "0 own");
  EXPECT_EQ(alone.ending("worker-1", 1), "0 own");
  EXPECT_THAT(alone, FailsWith("bad-exit")) << "a later success must not erase a failure";
  const Played group = play(job, 2, "restart: group");
  EXPECT_EQ(group.ending("worker-0"), "SIGTERM stopped");
  EXPECT_EQ(group.ending("worker-0", 1), "0 own");
}

TEST_F(Lifecycle, ASignalRightAfterTheStartIsNotLost) {
  for (int round = 0; round < 20; ++round) {
    const Played played =
        play("[sleep, 1000]", 1, "timeout: 10s\nfaults: [{do: signal, signal: SIGTERM, when: {after: 0}}]");
    ASSERT_EQ(played.ending("worker-0"), "SIGTERM injected");
  }
}

TEST_F(Lifecycle, RestartsAreCounted) {
  const Played played = play("exit 3", 1, "restart: group\nmax_restarts: 2");
  EXPECT_EQ(played.history().all<TaskExited>().size(), 3);
  EXPECT_THAT(played.summary(), HasSubstr("3 times in all"));
}

TEST_F(Lifecycle, ResumeCommandGivesWayToCommandOnlyBeforeTheFirstSave) {
  const auto with = [&](const char* save, const char* resume) {
    return play(fmt::format("test $DERAIL_ATTEMPT != 0 || {{ {}; echo ready; exec sleep 1000; }}", save), 1,
                fmt::format("    resume_command: {}\ncheckpoints: state\nrestart: group\nmax_restarts: "
                            "1\nfaults: {{do: kill, when: {{output: ready}}}}",
                            resume));
  };
  const Played early = with("true", "cat state");
  EXPECT_THAT(early, Passes());
  EXPECT_EQ(early.ending("worker-0", 2), "0 own");
  EXPECT_THAT(with("echo kept > state", "cat state").output, HasSubstr("kept"));
  EXPECT_THAT(with("echo kept > state", "exit 1"), FailsWith("resume-failed"));
}

TEST_F(Lifecycle, AnotherTasksResumeCommandBuysNoFreeRestarts) {
  const Played played = play(
      "until test -p p; do :; done; echo > p; exit 3", 1,
      R"(  ps: {command: mkfifo q; mv q p; exit 4, resume_command: 'while :; do cat p; done', service: true}
restart: task
max_restarts: 2
grace: 10ms
timeout: 1m)");
  EXPECT_EQ(played.history().outcome(), Outcome::failed);
}

TEST_F(Lifecycle, ATimeOutEndsTheJob) {
  const Played played = play("[sleep, 1000]", 1, "timeout: 100ms");
  EXPECT_THAT(played, FailsWith("timeout"));
  EXPECT_EQ(played.history().outcome(), Outcome::timed_out);
}

TEST_F(Lifecycle, WhatIgnoresSigtermIsKilled) {
  const Played played = play("trap '' TERM; echo deaf; exec sleep 1000", 1,
                             "hang_timeout: 100ms\nstart_timeout: none\ngrace: 50ms");
  EXPECT_EQ(played.ending("worker-0"), "SIGKILL stopped");
}

TEST_F(Lifecycle, TheWatchdogGoesByProgressNotByNoise) {
  const Played played = play("while :; do echo step 1; sleep 0.01; done", 1,
                             "progress: 'step (?P<step>\\d+)'\nhang_timeout: 200ms\nstart_timeout: none");
  EXPECT_THAT(played, FailsWith("hang"));
  EXPECT_FALSE(played.history().all<Stalled>().at(0)->before_first_progress);
  EXPECT_THAT(play("[sleep, 1000]", 1, "hang_timeout: 1h\nstart_timeout: 100ms").summary(),
              HasSubstr("no progress in its first 100 ms"));
}

TEST_F(Lifecycle, ADaemonIsALeakAndIsRemoved) {
  const Played played = play("(setsid sleep 1000 & echo $!)", 1, "grace: 100ms");
  EXPECT_THAT(played, FailsWith("leak"));
  EXPECT_FALSE(is_alive(std::stoi(played.output.substr(played.output.find(' ')))));
}

TEST_F(Lifecycle, AHelperThatEndsWithinTheGraceIsNoLeak) {
  EXPECT_THAT(play("mkfifo p; (read line < p; echo last words) & exec 3> p", 1,
                   "grace: 2m\nexpect: {output: last words}"),
              Passes());
}

TEST_F(Lifecycle, AStormOfForksIsStoppedWhole) {
  const Played played =
      play("for i in 1 2 3 4; do (while :; do (/bin/true &); done) & done; echo ready; wait", 2,
           "faults: {do: kill, target: all, when: {output: ready, delay: 200ms}}\nexpect: {outcome: failed}");
  EXPECT_THAT(played, Passes());
}

TEST_F(Lifecycle, APrivateNetworkHasOnlyLoopback) {
  const Played played = play(
      "tail -n +3 /proc/net/dev | cut -d':' -f1; readlink /proc/self/ns/net; python3 -c \"import socket as "
      "s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())\"",
      1, "network: private");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, Not(HasSubstr(std::filesystem::read_symlink("/proc/self/ns/net").native())));
  EXPECT_THAT(played.output, Not(HasSubstr("eth")));
}

using Output = Sandbox;

TEST_F(Output, ComesInWholeLinesFromTasksThatFloodTheirPipes) {
  const Played played = play("seq -f \"$DERAIL_TASK %g\" 100000", 3);
  std::map<std::string, int> next;
  for (const std::string_view line : split(played.output, '\n')) {
    const std::string task(line.substr(1, 8));
    ASSERT_EQ(line, fmt::format("[{0}]: {0} {1}", task, ++next[task]));
  }
  EXPECT_THAT(next, ::testing::Each(::testing::Pair(::testing::_, 100000)));
}

TEST_F(Output, StaysTextInTheEchoAndRawInTheLog) {
  const Played played = play(R"(printf 'a\r\n\033[2Jb\rc\n\n'; printf 'no newline' >&2)");
  EXPECT_EQ(played.output,
            "[worker-0]: a\n[worker-0]: b\n[worker-0]: c\n[worker-0]: \n[worker-0]: no newline\n");
  EXPECT_EQ(read_file(outside() / "report/logs/worker-0.attempt-0.log"), "a\r\n\033[2Jb\rc\n\nno newline");
}

TEST_F(Output, AnEndlessLineIsCutIntoBoundedOnes) {
  const Played played = play(R"(head -c 2500000 /dev/zero | tr '\0' x)");
  EXPECT_EQ(split(played.output, '\n').size(), 3);
  EXPECT_EQ(std::count(played.output.begin(), played.output.end(), 'x'), 2500000);
}

}  // namespace
}  // namespace derail::test
