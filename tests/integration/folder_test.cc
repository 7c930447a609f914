#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "derail/core/error.h"
#include "derail/supervisor/process/namespaces.h"
#include "derail/supervisor/sandbox/landlock.h"
#include "derail/supervisor/sandbox/workspace.h"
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

// Each copy but the first is made from the one before, whatever the run has done to that.
class ReusedFolder : public Folder, public ::testing::WithParamInterface<std::string> {
 protected:
  static constexpr size_t large = size_t{5} << 20;

  ReusedFolder() {
    write("first", "");
    const auto time = fs::last_write_time(write("a/data", std::string(large, 'a')));
    fs::last_write_time(write("b/data", std::string(large, 'b')), time);
    write("untouched", "as it was");
  }

  static ino_t inode_of(const Path& file) {
    struct stat status {};
    EXPECT_EQ(stat(file.c_str(), &status), 0) << file;
    return status.st_ino;
  }
};

TEST_P(ReusedFolder, IsAsTheSourceAgainAfter) {
  Workspace workspace(Job{.source = folder()});
  workspace.reset();
  workspace.reset();
  const Path copy = workspace.folder();
  ASSERT_EQ(run({"sh", "-ec", GetParam()}, copy).status, 0);
  workspace.reset();
  for (const Path& root : {copy, folder()}) {
    EXPECT_THAT(files_below(root),
                ElementsAre(root / "a/data", root / "b/data", root / "first", root / "untouched"));
  }
  for (const Path& file : files_below(folder())) {
    const Path own = copy / file.lexically_relative(folder());
    EXPECT_TRUE(read_file(own) == read_file(file)) << file;
    EXPECT_EQ(fs::symlink_status(own).permissions(), fs::status(file).permissions()) << file;
    EXPECT_EQ(fs::hard_link_count(own), 1) << file;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Changes, ReusedFolder,
    ::testing::Values(
        "touch -r b/data time; printf x 1<>b/data; touch -r time b/data", "chmod 400 b/data",
        "mv a c; mv b a; mv c b", "mv a/data c; mv b/data a; mv c b/data", "ln b/data \"$REAL/../twin\"",
        "rm -r b; ln -s \"$REAL/b\" b", "cd ..; rm -r *; ln -s \"$REAL\" \"$(basename \"$REAL\")\"",
        "printf x 1<>\"$REAL/b/data\"; touch -r a/data \"$REAL/b/data\"",
        "python3 -c \"import mmap, os; m = mmap.mmap(os.open('b/data', os.O_RDWR), 0); m[0] += 1\""),
    [](const auto& change) { return std::to_string(change.index); });

TEST_F(ReusedFolder, HasTheSameFilesWhereNothingHasChanged) {
  Workspace workspace(Job{.source = folder()});
  workspace.reset();
  const Path file = workspace.folder() / "b/data";
  const ScopedFd held = open_file(file, O_RDONLY);  // So that its inode is not given out again.
  struct statfs disk {};
  if (fstatfs(held.get(), &disk) < 0 || disk.f_type != EXT4_SUPER_MAGIC)
    GTEST_SKIP() << "this disk is not ext4";
  const ino_t inode = inode_of(file);
  workspace.reset();
  EXPECT_EQ(inode_of(file), inode);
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
