// The ways in which a job, or a report, could get at a file of the user's.
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "derail/supervisor/process/namespaces.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr const char* precious = "three weeks of training";

class UserFiles : public Sandbox {
 protected:
  UserFiles() {
    fs::create_directory(outside() / "store");
    write_file(mine(), precious);
  }

  Path mine() const { return outside() / "store/model"; }

  Finished derail(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"env", "HOME=" + outside().native(), "derail"});
    return run(arguments, folder());
  }
};

TEST_F(UserFiles, AWriteGoesToACopy) {
  if (const auto cause = why_no_mount_namespace()) GTEST_SKIP() << *cause;
  fs::create_symlink(mine(), folder() / "link");
  fs::create_directory_symlink(outside() / "store", folder() / "out");
  for (const char* path : {"$OUTSIDE/store/model", "link", "out/model"}) {
    EXPECT_THAT(play(fmt::format(
                    "echo new >{0}; echo more >>{0}; chmod 0 {0}; chmod 600 {0}; grep -q new {0}", path)),
                Passes())
        << path;
    EXPECT_EQ(read_file(mine()), precious);
  }
}

TEST_F(UserFiles, WhatCannotBeDoneToACopyIsRefusedAndIsNoFailureOfTheJobs) {
  for (const char* script :
       {"rm $OUTSIDE/store/model", "rm -r $OUTSIDE/store", "mv $OUTSIDE/store $OUTSIDE/moved",
        "echo >$OUTSIDE/new; mv $OUTSIDE/new $OUTSIDE/store/model",
        "ln $OUTSIDE/store/model own && echo new >own"}) {
    const Played played = play(script);
    EXPECT_EQ(played.verdict(), Verdict::inconclusive) << script;
    EXPECT_THAT(played.summary(), HasSubstr("the job was kept from")) << script;
    EXPECT_EQ(read_file(mine()), precious) << script;
  }
}

TEST_F(UserFiles, AFileThatHasGotACopyStillCannotBeRemoved) {
  if (const auto cause = why_no_mount_namespace()) GTEST_SKIP() << *cause;
  EXPECT_THAT(play("echo new >$OUTSIDE/store/model && ! rm $OUTSIDE/store/model"), Passes());
  EXPECT_EQ(read_file(mine()), precious);
}

TEST_F(UserFiles, AStaleSegmentCanBeRemovedAfterItHasBeenOpenedForWriting) {
  if (const auto cause = why_no_mount_namespace()) GTEST_SKIP() << *cause;
  const Path stale = fmt::format("/dev/shm/derail-test-stale-{}", getpid());
  write_file(stale, "of a dead process");
  EXPECT_THAT(play(fmt::format("true <>{0} && rm {0}", stale.native())), Passes());
  EXPECT_FALSE(fs::remove(stale));
}

TEST_F(UserFiles, AttributesStayAsTheyAre) {
  const auto attributes = [&] {
    struct stat status {};
    EXPECT_EQ(stat(mine().c_str(), &status), 0);
    return std::tuple(status.st_mode, status.st_mtim.tv_sec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  };
  const auto before = attributes();
  write("change.py", R"(import os, sys
path = os.environ["OUTSIDE"] + "/store/model"
fd = os.open(path, os.O_RDONLY)
try:
    exec(sys.argv[1])
except OSError:
    pass
)");
  for (const char* change :
       {"os.utime(path, (1, 1))", "os.utime(fd, (1, 1))", "os.fchmod(fd, 0o400)",
        "os.chown(path, -1, os.getgid())", "os.fchown(fd, -1, os.getgid())",
        "os.setxattr(path, \"user.a\", bytes(1))", "os.setxattr(fd, \"user.a\", bytes(1))",
        "os.truncate(f\"/proc/self/fd/{fd}\", 0)", "os.utime(path, (1, 1)); os.fchmod(fd, 0o400)"}) {
    EXPECT_NE(play(fmt::format("python3 change.py '{}'", change)).verdict(), Verdict::fail) << change;
    EXPECT_EQ(attributes(), before) << change;
  }
}

TEST_F(UserFiles, AJobChangesItsOwnFilesElsewhereAndThoseThatAreWritable) {
  EXPECT_THAT(play("cd $OUTSIDE; echo 1 >a; echo 2 >>a; mv a b; rm b"), Passes());
  EXPECT_THAT(play("printf new >$OUTSIDE/store/model", 1, "writable: ../outside/store"), Passes());
  EXPECT_EQ(read_file(mine()), "new");
}

TEST_F(UserFiles, CorruptDamagesACopyOfAHardLinkedFile) {
  const Played played = play(
      "mkdir -p ckpt; [ -e ckpt/base ] || { ln $OUTSIDE/store/model ckpt/base; echo linked; exec sleep 1000; "
      "}; wc "
      "-c <ckpt/base",
      1, R"(checkpoints: ckpt
restart: group
faults: [{do: kill, when: {output: linked}}, {do: corrupt, when: {point: restart}}]
expect: {output: '^11$'})");
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(read_file(mine()), precious);
}

TEST_F(UserFiles, TheHomeFolderIsExpandedAndProtected) {
  for (const char* path : {"~/store", "$HOME/store", "${HOME}/store"}) {
    const Finished flag = derail({"explore", "--checkpoints", path, "--", "true"});
    EXPECT_EQ(flag.status, 2) << flag.text;
    EXPECT_THAT(flag.text, HasSubstr("is not empty"));
    EXPECT_EQ(derail({"run", write_scenario("'true'", 1, fmt::format("checkpoints: '{}'", path))}).status, 2);
  }
}

TEST_F(UserFiles, LearningFollowsALinkIntoAFolderOfItsOwn) {
  fs::create_directory_symlink(outside() / "store", folder() / "out");
  write("job.sh", R"(mkdir -p out; n=$(cut -c3- out/at 2>/dev/null); while [ ${n:=0} -lt 4 ]; do n=$((n + 1))
echo 0.$n >out/new; mv out/new out/at; done; cp out/at out/new; mv out/new out/model)");
  for (const char* command : {"explore", "init"}) {
    const Finished done = derail({command, "--", "sh", "job.sh"});
    EXPECT_EQ(done.status, 0) << done.text;
    EXPECT_THAT(files_below(outside() / "store"), ::testing::ElementsAre(mine()));
    EXPECT_EQ(read_file(mine()), precious);
  }
}

TEST_F(UserFiles, AReportReplacesOnlyAReport) {
  const Path scenario = write("job.yaml", "roles: {worker: {command: 'true'}}");
  for (const char* name :
       {"report.json", "report.html", "report.junit.xml", "report.trace.json", "report.results.jsonl",
        "job/history.jsonl", "job/replay.yaml", "job/schedules.jsonl", "job/logs/worker-0.attempt-0.log",
        "job/baseline/history.jsonl", "job/finding-1/replay.yaml"}) {
    const Path out = outside() / "out";
    remove_tree(out);
    fs::create_directories((out / name).parent_path());
    write_file(out / name, precious);
    const Finished done = derail({"run", "--out", out, scenario});
    EXPECT_EQ(done.status, 2) << name;
    EXPECT_THAT(done.text, HasSubstr(name));
    EXPECT_EQ(read_file(out / name), precious);
  }
  for (int round = 0; round < 2; ++round)
    EXPECT_EQ(derail({"run", "--out", outside() / "store", scenario}).status, 0);
}

}  // namespace
}  // namespace derail::test
