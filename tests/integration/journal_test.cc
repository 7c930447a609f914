// The journal is checked by rebuilding a folder from it alone, and setting that against what the job left.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "derail/checkpoint/compare/compare.h"
#include "derail/checkpoint/storage/disk_use.h"
#include "derail/checkpoint/storage/rebuild.h"
#include "derail/checkpoint/storage/stored_content.h"
#include "derail/core/error.h"
#include "derail/supervisor/process/namespaces.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

class Journalling : public Sandbox {
 protected:
  Journal record(Workspace& workspace, const Job& job, bool verify = true) {
    workspace.reset();
    RunOptions options;
    options.journal = outside() / "journal";
    options.verify_journal = verify;
    history_ = run_job(job, workspace, options, {});
    return read_journal(outside() / "journal");
  }

  Job job_of(const Command& command) const {
    return {.roles = {{"worker", 1, command}}, .source = folder(), .checkpoints = {"ckpt"}};
  }

  std::set<std::string> check_rebuilds(const Command& command) {
    const Job job = job_of(command);
    Workspace workspace(job);
    const Journal journal = record(workspace, job);
    EXPECT_EQ(history_.outcome(), Outcome::completed);
    for (const auto limitation : history_.all<Limitation>()) ADD_FAILURE() << limitation->text;
    const Path left = workspace.matches("ckpt", workspace.keep({"ckpt"})).at(0);
    workspace.reset();
    rebuild(journal, state_at(journal, {}), state_at(journal, {journal.operations.size()}));
    const Comparison comparison = compare_paths(left, workspace.resolve("ckpt"), 0);
    EXPECT_EQ(comparison.result, Likeness::identical) << comparison.detail;
    std::set<std::string> calls;
    for (const FileOperation& operation : journal.operations) calls.insert(describe(operation.call));
    return calls;
  }

  History history_;
};

TEST_F(Journalling, FollowsEveryFormOfWriteInAStaticProgram) {
  EXPECT_THAT(
      check_rebuilds({"filer", "writes"}),
      IsSupersetOf({"mkdir of ckpt", "write of ckpt/ways", "truncate of ckpt/ways", "sync of ckpt/copy"}));
}

TEST_F(Journalling, KeepsNamesOfAnyBytesAndNoticesAFileThatIsCutShort) {
  EXPECT_THAT(check_rebuilds(shell_command("mkdir ckpt; echo a >ckpt/$(printf '\\377')")),
              IsSupersetOf({"write of ckpt/\377"}));
  const Path file = outside() / "journal";
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_THROW(read_journal(file), Error);
  EXPECT_THROW(read_journal(outside() / "none"), Error);
}

TEST_F(Journalling, KeepsOnlyTheBytesThatAnEarlierJournalLacks) {
  const Job job = job_of(
      shell_command("mkdir ckpt; yes a | head -c 8192 >ckpt/same; head -c 8192 /dev/urandom >ckpt/new"));
  Workspace workspace(job);
  RunOptions options;
  options.stored_bytes = std::make_shared<const StoredBytes>(record(workspace, job));
  options.journal = outside() / "later";
  workspace.reset();
  run_job(job, workspace, options, {});
  const Journal later = read_journal(options.journal);
  EXPECT_EQ(fs::file_size(later.bytes), 8192);
  EXPECT_EQ(first_unexplained(later, state_at(later, {later.operations.size()}), {workspace.resolve("ckpt")}),
            std::nullopt);
}

TEST_F(Journalling, GivesUpTheBytesThatASnapshotHasAndStillRebuildsEveryState) {
  constexpr uint64_t mebibyte = uint64_t{1} << 20;
  const Job job = job_of(shell_command(
      "mkdir ckpt; for save in 1 2; do dd if=/dev/urandom of=ckpt/new bs=700K count=9 status=none; "
      "printf header 1<>ckpt/new; mv ckpt/new ckpt/last; done"));
  Workspace workspace(job);
  const Journal journal = record(workspace, job);
  const DiskUse use = disk_use_of(journal);
  EXPECT_EQ(use.written, 2 * (6300 * 1024 + 6));
  EXPECT_EQ(use.peak, 2 * 6300 * 1024);
  const auto digests_of_all_states = [&] {
    std::vector<uint64_t> digests;
    for (size_t count = 0; count <= journal.operations.size(); ++count) {
      workspace.reset();
      const DiskState state = state_at(journal, {count});
      rebuild(journal, state_at(journal, {}), state);
      EXPECT_EQ(first_unexplained(journal, state, {workspace.resolve("ckpt")}), std::nullopt);
      for (const Path& file : files_below(workspace.resolve("ckpt")))
        digests.push_back(digest_of(read_file(file), 0));
    }
    return digests;
  };
  const std::vector<uint64_t> before = digests_of_all_states();
  const Path snapshot = workspace.keep({"ckpt"});
  for (int time = 0; time < 2; ++time)
    move_bytes_to_snapshot(journal, state_at(journal, {journal.operations.size()}), snapshot);
  remove_tree(snapshot);
  EXPECT_EQ(digests_of_all_states(), before);
  struct stat status {};
  ASSERT_EQ(stat(journal.bytes.c_str(), &status), 0);
  EXPECT_LT(status.st_blocks * 512, use.written - 5 * mebibyte);
}

TEST_F(Journalling, FollowsEveryFormOfNaming) {
  write("given.txt", "given");
  EXPECT_THAT(check_rebuilds({"filer", "names"}),
              IsSupersetOf({"rename of $TMPDIR/staged to ckpt/staged", "link of ckpt/staged to ckpt/twin",
                            "link of ckpt/latest", "remove of ckpt/gone/file", "remove of ckpt/gone"}));
}

TEST_F(Journalling, FollowsDescriptorsThatAShellHandsOn) {
  check_rebuilds(
      shell_command("mkdir ckpt; exec 5>ckpt/a; echo one >&5; seq 3 >&5; (seq 100000; echo two) | cat "
                    ">ckpt/b; cp ckpt/b ckpt/c; "
                    "sed -i s/two/2/ ckpt/c; echo three >>/dev/fd/5; tar cf - ckpt/a | tar xf - -C ckpt"));
}

TEST_F(Journalling, FollowsAbsolutePathsIntoTheSource) {
  if (const auto cause = why_no_mount_namespace()) GTEST_SKIP() << *cause;
  EXPECT_THAT(check_rebuilds({"sh", "-c", R"(mkdir "$0/ckpt"; echo new >"$0/ckpt/state")", folder()}),
              IsSupersetOf({"write of ckpt/state"}));
}

TEST_F(Journalling, KeepsTheOrderOfWritersThatShareADescriptor) {
  check_rebuilds(shell_command(
      "mkdir ckpt; for n in a b c d; do (for i in $(seq 100); do echo $n$i; done) & done >ckpt/all; wait"));
}

TEST_F(Journalling, KeepsTheLastWriteOfAThreadThatIsKilled) { check_rebuilds({"filer", "deaths"}); }

TEST_F(Journalling, FollowsAProcessWithManyOpenFiles) {
  check_rebuilds({"python3", "-c",
                  "import os; os.mkdir('ckpt'); fs = [open(f'ckpt/{n}', 'w') for n in range(200)]\n"
                  "for f in fs: f.write(f.name); f.close()"});
}

TEST_F(Journalling, NeverRebuildsThroughALink) {
  write("logs/keep", "");
  const Job job = job_of(shell_command("echo new >logs/note"));
  Workspace workspace(job);
  const Journal journal = record(workspace, job);
  remove_tree(folder() / "logs");
  fs::create_directory_symlink(outside(), folder() / "logs");
  write_file(outside() / "note", "mine");
  workspace.reset();
  EXPECT_THROW(rebuild(journal, state_at(journal, {}), state_at(journal, {journal.operations.size()})),
               Error);
  EXPECT_EQ(read_file(outside() / "note"), "mine");
}

TEST_F(Journalling, SaysThatItCannotFollowIoUring) {
  if (!has_io_uring()) GTEST_SKIP() << "this system has no io_uring";
  const Job job = job_of({"filer", "ring"});
  Workspace workspace(job);
  record(workspace, job);
  const auto limitations = history_.all<Limitation>();
  ASSERT_EQ(limitations.size(), 1);
  EXPECT_TRUE(limitations[0]->spoils_verdict);
  EXPECT_THAT(limitations[0]->text,
              HasSubstr("ckpt/state changed in a way that derail cannot follow: the job uses io_uring"));
}

// The model of a power loss, against file systems that really lose power.
class RealPowerLoss : public Journalling, public ::testing::WithParamInterface<std::string> {
 protected:
  Path disk() const { return outside() / "disk"; }
  Finished shell(const std::string& script) const {
    return run({"sh", "-c", "PATH=$PATH:/usr/sbin:/sbin; " + script}, outside());
  }
  void TearDown() override { shell("umount disk"); }

  // Every byte is one that the file has had there since it was last synced, or zero if it has changed.
  static bool allows(const Journal& journal, NodeId node, const std::string& found) {
    const size_t all = journal.operations.size();
    const auto content = [&](const Cut& cut) {
      return content_of(journal, state_at(journal, cut).nodes[node], 0, 1 << 24);
    };
    std::vector<std::string> versions = {content({all, std::nullopt, Loss::all})};
    // Each earlier version, but only where a later sync has left it a chance.
    for (size_t count = all; count > 0 && state_at(journal, {count}).nodes[node].unsynced > 0; --count) {
      if (journal.operations[count - 1].node != node || journal.operations[count - 1].data.empty()) continue;
      versions.push_back(content({count}));
      for (const FileOperation& later : std::span(journal.operations).subspan(count - 1)) {
        const FileRange range =
            later.node == node ? later.synced_range.value_or(FileRange{0, 0}) : FileRange{0, 0};
        const std::string then =
            range.end > 0 ? content({static_cast<size_t>(&later - journal.operations.data()) + 1}) : "";
        for (size_t at = range.start; at < std::min({range.end, then.size(), versions.back().size()}); ++at)
          versions.back()[at] = then[at];
      }
    }
    const auto any = [&](const auto& test) { return std::any_of(versions.begin(), versions.end(), test); };
    for (size_t at = 0; at < found.size(); ++at) {
      const bool has_changed = any(
          [&](const std::string& version) { return at >= version.size() || version[at] != versions[0][at]; });
      if (!(found[at] == '\0' && has_changed) &&
          !any([&](const std::string& version) { return at < version.size() && version[at] == found[at]; }))
        return false;
    }
    return any([&](const std::string& version) { return version.size() <= found.size(); }) &&
           any([&](const std::string& version) { return version.size() >= found.size(); });
  }

  bool is_allowed(const Journal& journal) const {
    const size_t all = journal.operations.size();
    std::set<Path> found;
    for (const auto& entry : fs::recursive_directory_iterator(disk())) {
      if (entry.path().filename() != "lost+found") found.insert(entry.path());
    }
    for (size_t kept = 0; kept <= state_at(journal, {all}).unsynced_names; ++kept) {
      std::set<Path> names;
      bool fits = true;
      for_each_entry(journal, state_at(journal, {all, std::nullopt, Loss::names, "", kept}),
                     [&](const Path& path, NodeId node) {
                       if (!is_within(path, disk())) return;
                       names.insert(path);
                       fits = fits && (!fs::is_regular_file(path) || allows(journal, node, read_file(path)));
                     });
      if (fits && names == found) return true;
    }
    return false;
  }
};

TEST_P(RealPowerLoss, LeavesOnlyStatesThatTheModelAllows) {
  if (geteuid() != 0) GTEST_SKIP() << "a loop device needs root";
  // In a namespace of its own, no other test's process can keep the dead file system mounted.
  if (const auto cause = why_no_mount_namespace()) GTEST_SKIP() << *cause;
  enter_namespaces({.mounts = true});
  const std::string mkfs = "mkfs." + GetParam();
  if (shell("command -v " + mkfs).status != 0) GTEST_SKIP() << mkfs << " is not installed";
  const Finished made = shell("mkdir disk && truncate -s 320M image && " + mkfs + " -q image");
  ASSERT_EQ(made.status, 0) << made.text;
  if (const Finished tried = shell("mount -o loop image disk"); tried.status != 0)
    GTEST_SKIP() << "this kernel cannot mount it from a loop device: " << tried.text;
  const std::vector<std::string> steps = {
      "mkdir ckpt",
      "seq 9000 >ckpt/old",
      "sync ckpt/old",
      "seq 5 9000 >ckpt/tmp",
      "mv ckpt/tmp ckpt/new",
      "rm ckpt/old",
      "sync ckpt",
      "seq 300 >ckpt/other",
      "sync ckpt/other",
      "mkdir ckpt/a",
      "seq 7000 >ckpt/a/f",
      "sync ckpt/a/f",
      "seq 99 >>ckpt/a/f",
      "mv ckpt/a ckpt/b",
      "seq 70 >ckpt/other",
      "seq 800 >ckpt/tmp",
      "mv ckpt/tmp ckpt/new",
      "sync ckpt/new",
      "ln ckpt/new ckpt/b/n",
      "sync ckpt/b",
      "rm -r ckpt/b",
      "seq 9999 >>ckpt/other",
      "echo x | dd of=ckpt/other bs=4096 seek=2 oflag=dsync conv=notrunc",
      "seq 20 | dd of=ckpt/other oflag=sync,append conv=notrunc",
      "sync -f /proc",
      ("python3 -c 'import mmap, os; m = mmap.mmap(os.open(\"ckpt/other\", 2), 0); m[:] = b\"m\" * len(m); "
       "m.flush(16384, 4096)'"),
      "truncate -s 9 ckpt/new",
      "sync -f ckpt"};
  std::string script = "cd \"$OUTSIDE/disk\"";
  int losses = 0;
  for (const std::string& step : steps) {
    ASSERT_EQ(shell("rm -rf disk/ckpt && sync -f disk").status, 0);
    script += " && " + step;
    // The workspace would clear the path when it ends, so the disk is looked at first.
    const Job job{.roles = {{"worker", 1, shell_command(script)}},
                  .source = folder(),
                  .checkpoints = {disk() / "ckpt"}};
    Workspace workspace(job);
    const Journal journal = record(workspace, job);
    ASSERT_EQ(history_.outcome(), Outcome::completed) << script;

    constexpr unsigned long shut_down = _IOR('X', 125, uint32_t);
    const uint32_t without_flushing_the_log = 2;
    ASSERT_EQ(ioctl(open_file(disk(), O_RDONLY).get(), shut_down, &without_flushing_the_log), 0);
    const Finished mounted = shell("umount disk && mount -o loop image disk");
    ASSERT_EQ(mounted.status, 0) << mounted.text;
    EXPECT_TRUE(is_allowed(journal)) << script << "\n" << shell("ls -lR disk").text;
    losses +=
        first_unexplained(journal, state_at(journal, {journal.operations.size()}), {disk() / "ckpt"}) ? 1 : 0;

    // And the model does not allow just anything.
    if (step != steps.back()) continue;
    write_file(disk() / "ckpt/new", "");
    EXPECT_FALSE(is_allowed(journal));
  }
  EXPECT_GE(losses, 5) << "the file system did not really lose power";
}

INSTANTIATE_TEST_SUITE_P(On, RealPowerLoss, ::testing::Values("ext4", "xfs"),
                         [](const auto& run) { return run.param; });

}  // namespace
}  // namespace derail::test
