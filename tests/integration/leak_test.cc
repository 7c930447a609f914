#include <sys/shm.h>
#include <unistd.h>

#include <csignal>

#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;

class Leaks : public Sandbox {
 protected:
  Leaks() { setenv("NAME", name_.c_str(), 1); }
  ~Leaks() override {
    for (const Path& path : expand_glob("/dev/shm", "*" + name_ + "*")) remove_tree(path);
  }

  Path segment(const std::string& suffix) const { return "/dev/shm/" + name_ + suffix; }

  const std::string name_ = "derail-test-" + std::to_string(getpid());
};

TEST_F(Leaks, SegmentsOfEveryKindAreReportedAndRemoved) {
  write("job.py", R"(import ctypes, os
libc, name = ctypes.CDLL(None), os.environ["NAME"]
libc.shm_open(f"/{name}".encode(), os.O_CREAT | os.O_RDWR, 0o600)
libc.sem_open(f"/{name}".encode(), os.O_CREAT, 0o600, 1)
print("id", libc.shmget(0, 4096, 0o1600))
os.chdir("/dev/shm")
libc.linkat(-100, b"/proc/self/fd/%d" % os.open(".", os.O_TMPFILE | os.O_RDWR), -100, f"{name}-linked".encode(), 0x400)
open(name + "-old", "w")
os.rename(name + "-old", name + "-new")
)");
  const Played played = play("[python3, job.py]");
  EXPECT_THAT(played, FailsWith("leak"));
  EXPECT_EQ(played.history().all<Leaked>().size(), 5) << played.summary();
  EXPECT_THAT(expand_glob("/dev/shm", "*" + name_ + "*"), ::testing::IsEmpty());
  shmid_ds status{};
  EXPECT_LT(shmctl(std::stoi(played.output.substr(played.output.find("id ") + 3)), IPC_STAT, &status), 0);
}

TEST_F(Leaks, WhatOthersMakeMeanwhileIsLeftAlone) {
  write_file(segment("-before"), "");
  run({"mkfifo", outside() / "gate"}, folder());
  Program other({"derail", "launch", "--", "sh", "-c",
                 "touch /dev/shm/$NAME-other; echo made; read x < $OUTSIDE/gate; rm /dev/shm/$NAME-other"},
                folder());
  run({"mkfifo", outside() / "own-gate"}, folder());
  const std::string script =
      "cd /dev/shm; touch $NAME-taken; rm $NAME-taken; echo made; read x < $OUTSIDE/own-gate; touch "
      "$NAME-before $NAME-during $NAME-own";
  Program own({"derail", "launch", "--", "sh", "-c", script}, folder());
  other.await("made");
  own.await("made");
  for (const char* suffix : {"-during", "-taken"}) write_file(segment(suffix), "");
  write_file(outside() / "own-gate", "\n");
  EXPECT_THAT(own.finish().text,
              HasSubstr("left behind: shared memory " + segment("-own").native() + " of worker-0. "));
  EXPECT_THAT(expand_glob("/dev/shm", name_ + "*"),
              ::testing::UnorderedElementsAre(segment("-before"), segment("-during"), segment("-other"),
                                              segment("-taken")));
  write_file(outside() / "gate", "\n");
  EXPECT_EQ(other.finish().status, 0);
}

TEST_F(Leaks, AUsersFileThatTheJobReplacesStays) {
  write_file(segment(""), "a");
  EXPECT_THAT(play("sed -i s/a/b/ /dev/shm/$NAME"), Passes());
  EXPECT_EQ(read_file(segment("")), "b");
}

TEST_F(Leaks, AnExpectationOnFilesSeesASegmentBeforeItIsRemoved) {
  write("job.sh", "[ -e again ] && exit; touch again /dev/shm/$NAME-left; echo made; exec sleep 600");
  const std::string rest =
      "restart: task\nfaults: [{do: kill, when: {output: made}}]\n"
      "expect: {files: {absent: ['" +
      segment("-*").native() + "']}}\n";
  const Played played = play("[sh, job.sh]", 1, rest);
  EXPECT_EQ(played.verdict(), Verdict::fail) << played.summary();
  EXPECT_THAT(played.summary(), HasSubstr("is there in the end"));
  EXPECT_FALSE(is_present(segment("-left")));
}

TEST_F(Leaks, WhatAKilledChildLeftIsOnlyLitterUnlessItsPoolHasEndedIt) {
  const Played killed = play("sh -c 'touch /dev/shm/$NAME; kill -KILL $$'; true");
  EXPECT_THAT(killed, Passes());
  EXPECT_THAT(killed.summary(), HasSubstr("litter"));
  EXPECT_THAT(play("sh -c 'touch /dev/shm/$NAME; kill -TERM $$'; true"), FailsWith("leak"));
  EXPECT_THAT(play("RANK=1 WORLD_SIZE=2 sh -c 'touch /dev/shm/$NAME; kill -TERM $$'; true"), Passes());
}

TEST_F(Leaks, WhatAKilledTaskLeftIsOnlyLitterAndStaysForItsSuccessor) {
  const Played played =
      play("test -e /dev/shm/$NAME && exit; touch /dev/shm/$NAME; echo ready; exec sleep 1000", 1,
           "restart: task\ntimeout: 1m\nfaults: {do: kill, when: {output: ready}}");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.summary(), HasSubstr("litter"));
  EXPECT_FALSE(is_present(segment("")));
}

TEST_F(Leaks, SegmentsGoEvenWhenDerailIsKilled) {
  Program job({"derail", "launch", "--", "sh", "-c", "touch /dev/shm/$NAME; echo made; exec sleep 1000"},
              folder());
  job.await("made");
  std::vector<ProcessHandle> helpers;
  for (const pid_t helper : children_of(job.pid())) helpers.emplace_back(helper);
  kill(job.pid(), SIGKILL);
  for (const ProcessHandle& helper : helpers) ASSERT_TRUE(helper.ends());
  EXPECT_FALSE(is_present(segment("")));
}

TEST_F(Leaks, SegmentsGoEvenWhenTheSupervisorIsKilled) {
  write("job.py", R"(import ctypes, os, signal
name = "/dev/shm/" + os.environ["NAME"]
open(name, "w").close()
open(name + "-new", "w").close()
os.rename(name + "-new", name + "-users")
print("made", ctypes.CDLL(None).shmget(0, 4096, 0o1600), "under", os.getppid())
signal.pause()
)");
  for (const bool with_derail : {false, true}) {
    SCOPED_TRACE(with_derail ? "with derail" : "alone");
    write_file(segment("-users"), "");
    Program job({"derail", "launch", "--", "python3", "job.py"}, folder());
    const std::string line = job.await("made ");
    write_file(segment("-other"), "");
    std::vector<ProcessHandle> helpers;
    for (const pid_t helper : children_of(job.pid())) helpers.emplace_back(helper);
    // Stopped, so that it cannot be the one to clean up.
    if (with_derail) kill(job.pid(), SIGSTOP);
    kill(std::stoi(line.substr(line.rfind(' '))), SIGKILL);
    if (with_derail) kill(job.pid(), SIGKILL);
    EXPECT_EQ(job.finish().status, with_derail ? 128 + SIGKILL : 3);
    for (const ProcessHandle& helper : helpers) ASSERT_TRUE(helper.ends());
    EXPECT_THAT(expand_glob("/dev/shm", name_ + "*"),
                ::testing::UnorderedElementsAre(segment("-other"), segment("-users")));
    shmid_ds status{};
    EXPECT_LT(shmctl(std::stoi(line), IPC_STAT, &status), 0);
  }
}

}  // namespace
}  // namespace derail::test
