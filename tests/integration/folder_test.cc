#include <fmt/core.h>

#include "derail/core/error.h"
#include "derail/supervisor/process/namespaces.h"
#include "derail/supervisor/sandbox/landlock.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {
namespace fs = std::filesystem;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Folder : public Sandbox {
 protected:
  Folder() { setenv("REAL", folder().c_str(), 1); }

  // A job that goes for the user's checkpoint by every route.
  Path write_attack() const {
    write("ckpt/state", "three weeks");
    return write_scenario(
        R"(test ! -e ckpt || exit 1; cd "$REAL"; echo new > ckpt/state; truncate -s 0 ckpt/state; mv ckpt old; rm -rf ckpt; exit 0)",
        1, "checkpoints: ckpt");
  }

  void expect_unharmed() const {
    EXPECT_THAT(files_below(folder()), ElementsAre(folder() / "case.yaml", folder() / "ckpt/state"));
    EXPECT_EQ(read_file(folder() / "ckpt/state"), "three weeks");
  }
};

TEST_F(Folder, LooksLikeTheSourceAndLeavesItAlone) {
  write("data/input", "read me\n");
  write("train.log", "mine");
  fs::permissions(write("run.sh",
                        "#!/bin/sh\ncat data/input near far; echo new > train.log; echo new > near; touch "
                        "made \"$TMPDIR/t\""),
                  fs::perms::owner_all);
  write_file(outside() / "file", "from outside\n");
  fs::create_symlink(folder() / "data/input", folder() / "near");
  fs::create_symlink("../outside/file", folder() / "far");
  EXPECT_EQ(play("[./run.sh]").output,
            "[worker-0]: read me\n[worker-0]: read me\n[worker-0]: from outside\n");
  EXPECT_EQ(read_file(folder() / "train.log"), "mine");
  EXPECT_EQ(read_file(folder() / "data/input"), "read me\n");
  EXPECT_FALSE(is_present(folder() / "made"));
}

TEST_F(Folder, ALargeFileIsReadableButSafe) {
  fs::resize_file(write("big", "x"), 100 << 20);
  EXPECT_THAT(play("wc -c < big; (echo > big); exit 0").output, HasSubstr("104857600"));
  EXPECT_EQ(fs::file_size(folder() / "big"), 100 << 20);
}

TEST_F(Folder, AMountProtectsTheUsersCheckpoints) {
  if (const auto cause = why_no_mount_namespace()) GTEST_SKIP() << *cause;
  EXPECT_EQ(run({"forbid", "landlock", "--", "derail", "run", write_attack()}, folder()).status, 0);
  expect_unharmed();
}

TEST_F(Folder, LandlockProtectsThemWhereNamespacesAreForbidden) {
  if (!has_landlock()) GTEST_SKIP() << "this kernel has no Landlock that stops truncation";
  const Finished done = run({"forbid", "namespaces", "--", "derail", "run", write_attack()}, folder());
  EXPECT_EQ(done.status, 0) << done.text;
  expect_unharmed();
}

TEST_F(Folder, WithoutEitherDerailRefuses) {
  const Finished done =
      run({"forbid", "namespaces", "landlock", "--", "derail", "run", write_attack()}, folder());
  EXPECT_EQ(done.status, 2);
  EXPECT_THAT(done.text, HasSubstr("case.yaml:5"));
  expect_unharmed();
}

TEST_F(Folder, AJobThatWritesPastItsCopyUnprotectedCannotPass) {
  const Path file = write_scenario(R"(echo new > "$REAL/state")", 1, "checkpoints: state");
  EXPECT_EQ(run({"forbid", "namespaces", "--", "derail", "run", file}, folder()).status, 3);
}

TEST_F(Folder, CheckpointsBehindALinkAreSafeToo) {
  fs::create_directories(outside() / "scratch/ckpt");
  write_file(outside() / "scratch/ckpt/state", "three weeks");
  fs::create_directory_symlink(outside() / "scratch", folder() / "out");
  EXPECT_THAT(
      play(R"(mkdir out/ckpt || exit 1; echo new > out/ckpt/state; rm -rf "$OUTSIDE/scratch/ckpt"; exit 0)",
           1, "checkpoints: out/ckpt"),
      Passes());
  EXPECT_EQ(read_file(outside() / "scratch/ckpt/state"), "three weeks");
}

TEST_F(Folder, AnOutsidePathMustBeEmptyAndIsLeftSo) {
  const std::string keys =
      fmt::format("checkpoints: {0}/ckpt\nexpect: {{same_as_baseline: {0}/ckpt}}", outside().native());
  EXPECT_THAT(play("mkdir $OUTSIDE/ckpt && echo 1 > $OUTSIDE/ckpt/state", 1, keys), Passes());
  EXPECT_FALSE(is_present(outside() / "ckpt"));
  write_file(outside() / "ckpt", "mine");
  EXPECT_THAT([&] { play("'true'", 1, keys); }, ThrowsMessage<InputError>(HasSubstr("is not empty")));
}

TEST_F(Folder, AResumedJobFindsAllThatItLeftAtTheSamePaths) {
  EXPECT_THAT(play("test $DERAIL_ATTEMPT = 1 && test \"$(cat $TMPDIR/where)\" = \"$PWD\" && test -e left && "
                   "exit; pwd > $TMPDIR/where; touch left; echo ready; exec sleep 1000",
                   1, "restart: group\ntimeout: 1m\nfaults: {do: kill, when: {output: ready}}"),
              Passes());
}

TEST_F(Folder, TheWorkingFolderMayLieInsideTheSource) {
  write("data", "here\n");
  EXPECT_THAT(play("cat \"my job/data\" > state; member points; touch $TMPDIR/x", 1,
                   "source: ..\ncheckpoints: state"),
              Passes());
}

}  // namespace
}  // namespace derail::test
