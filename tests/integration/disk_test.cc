#include <fcntl.h>
#include <fmt/core.h>

#include "derail/core/descriptor.h"
#include "derail/diagnosis/stack_match.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class DiskFaults : public Sandbox {
 protected:
  // Runs `first`, and once the fault has fired shows what is under ckpt/.
  Played left_by(const std::string& first, const std::string& fault) const {
    write("job.sh", fmt::format("if [ $DERAIL_ATTEMPT = 0 ]; then mkdir ckpt; sync .; {}; exit 5; fi\n"
                                "echo \"left:$(for f in $(find ckpt -type f | sort); do printf ' %s=%s' $f "
                                "$(tr '\\0' 0 <$f); done).\"",
                                first));
    return play("[sh, job.sh]", 1, fmt::format("checkpoints: ckpt\nrestart: group\nfaults: [{}]", fault));
  }

  Played play_saver(const std::string& habits, const std::string& rest, int count = 1) const {
    return play(
        fmt::format("[python3, '{}', {}]", (source_folder() / "tests/victims/saver.py").native(), habits),
        count, "checkpoints: ckpt\nprogress: 'step (?P<step>\\d+) loss (?P<loss>\\S+)'\n" + rest);
  }
};

TEST_F(DiskFaults, AFileTriggerFiresBeforeAfterOrAmidTheNthCall) {
  const std::string job = "printf aa >ckpt/x; printf bb >>ckpt/x; printf zz >other; printf cc >>ckpt/x";
  const auto left = [&](const char* kind, const char* rest) {
    const Played played = left_by(
        job, fmt::format("{{do: {}, when: {{file: {{op: write, path: 'ckpt/*', {}}}}}}}", kind, rest));
    EXPECT_THAT(played, Passes());
    return played.output;
  };
  EXPECT_THAT(left("kill", "nth: 2"), HasSubstr("left: ckpt/x=aa."));
  EXPECT_THAT(left("segfault", "nth: 2"), HasSubstr("left: ckpt/x=aa."));
  EXPECT_THAT(left("kill", "nth: 3, at: after"), HasSubstr("left: ckpt/x=aabbcc."));
  EXPECT_THAT(left("kill", "nth: 2, bytes: 1"), HasSubstr("left: ckpt/x=aab."));
}

TEST_F(DiskFaults, EachOperationCanBeATrigger) {
  const std::string job =
      "printf a >ckpt/x; sync ckpt/x; cat ckpt/x; ln ckpt/x ckpt/y; mv ckpt/y ckpt/z; rm ckpt/x; : >ckpt/z; "
      "mkdir ckpt/d";
  const std::map<std::string, std::string> states = {{"create", "ckpt/x=."},
                                                     {"sync", "ckpt/x=a."},
                                                     {"read", "ckpt/x=a."},
                                                     {"link", "ckpt/x=a ckpt/y=a."},
                                                     {"rename", "ckpt/x=a ckpt/z=a."},
                                                     {"remove", "ckpt/z=a."},
                                                     {"truncate", "ckpt/z=."},
                                                     {"mkdir", "ckpt/z=."}};
  for (const auto& [op, state] : states) {
    const Played played =
        left_by(job, fmt::format("{{do: kill, when: {{file: {{op: {}, path: 'ckpt/?', at: after}}}}}}", op));
    EXPECT_THAT(played, Passes()) << op;
    EXPECT_THAT(played.output, HasSubstr("left: " + state)) << op;
  }
}

TEST_F(DiskFaults, ATriggerThatNoCallMatchesIsInconclusive) {
  EXPECT_THAT(play("touch a", 1, "faults: [{do: kill, when: {file: {op: rename}}}]"),
              IsInconclusiveWith("fault-not-fired"));
  EXPECT_THAT(play("echo nothing", 1, "faults: [{do: io-error, when: {after: 0}}]"),
              IsInconclusiveWith("fault-not-fired"));
}

TEST_F(DiskFaults, OneTasksCallKillsAnotherAndItsLineIsNamed) {
  const Played played =
      play_saver("plain",
                 "restart: group\nexpect: {same_as_baseline: [final.json]}\n"
                 "faults: [{do: kill, target: worker-0, when: {file: {op: rename, by: worker-1, nth: 2}}}]",
                 2);
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.ending("worker-0"), "SIGKILL injected");
  const auto reached = played.history().all<CallReached>().at(0);
  EXPECT_EQ(reached->call, "rename of ckpt/8-of-1.tmp to ckpt/8-of-1");
  EXPECT_THAT(describe_briefly(*source_frame(reached->frames)), HasSubstr("publish at saver.py:"));
}

TEST_F(DiskFaults, AnIoErrorFailsOneCall) {
  const Played played = left_by("printf a | cat >ckpt/x; printf b >ckpt/y",
                                "{do: io-error, error: EDQUOT, when: {file: {op: write}}}");
  EXPECT_THAT(played.output, HasSubstr("Disk quota exceeded"));
  EXPECT_THAT(played.output, HasSubstr("left: ckpt/x= ckpt/y=b."));
  EXPECT_EQ(played.ending("worker-0"), "5 injected");
}

TEST_F(DiskFaults, AFullDiskStaysFullUntilTheJobIsStartedAgain) {
  const Played played = left_by("printf abcd >ckpt/x; printf b >ckpt/y; mkdir ckpt/d",
                                "{do: disk-full, when: {file: {op: write, bytes: 3}}}");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, HasSubstr("No space left"));
  EXPECT_THAT(played.output, HasSubstr("left: ckpt/x=abc ckpt/y=."));
}

TEST_F(DiskFaults, AHiddenErrorIsAFindingAndARaisedOneIsNot) {
  const std::string rest =
      "faults: [{do: disk-full, when: {file: {op: write, nth: 2, path: ckpt}}}]\nexpect: {same_as_baseline: "
      "[final.json]}";
  EXPECT_THAT(play_saver("plain", rest), Passes());
  EXPECT_THAT(play_saver("hides-errors", rest), FailsWith("swallowed-error"));
  EXPECT_THAT(
      play_saver(
          "hides-errors, never-syncs",
          "faults: [{do: io-error, for: 1h, path: ckpt, when: {file: {op: write, nth: 3, path: ckpt}}}]"),
      FailsWith("swallowed-error"));
  // The next save makes up for this one.
  EXPECT_THAT(play_saver("hides-errors", "faults: [{do: io-error, when: {file: {op: write, path: ckpt}}}]"),
              Passes());
}

class CheckpointNames : public DiskFaults, public ::testing::WithParamInterface<const char*> {
 protected:
  // At each of three steps the job runs `save`, with $name set, and takes no notice of errors.
  Played saving(const std::string& save, const std::string& rest) const {
    write("job.sh", fmt::format("name=ckpt/{}; mkdir -p ckpt; echo settings >ckpt/config\n"
                                "for step in 1 2 3; do echo step $step; {}; done; echo done >final",
                                GetParam(), save));
    return play("[sh, job.sh]", 1, "checkpoints: ckpt\n" + rest);
  }

  const std::string steps = "progress: 'step (?P<step>\\d+)'\n";
  const std::string baseline = "expect: {same_as_baseline: [final]}\n";
  const std::string failed_write = "faults: [{do: io-error, when: {file: {op: write, path: ckpt, nth: 4}}}]";
  const std::string staged = "echo state >$name.next && mv $name.next $name";
  const std::string backed_up = "[ $step = 1 ] || mv $name $name.old; echo state >$name";
};

TEST_P(CheckpointNames, AnIncompleteSaveIsAHiddenError) {
  for (const std::string& rest : {steps, baseline})
    EXPECT_THAT(saving("echo state >$name-$step", rest + failed_write), FailsWith("swallowed-error")) << rest;
  EXPECT_THAT(saving(backed_up, baseline + failed_write), FailsWith("swallowed-error"));
}

TEST_P(CheckpointNames, AnIncompleteTemporaryFileIsHarmless) {
  for (const std::string& rest : {steps, baseline})
    EXPECT_THAT(saving(staged, rest + failed_write), Passes()) << rest;
}

TEST_P(CheckpointNames, AFileThatMayBeEitherIsInconclusive) {
  for (const Played& played :
       {saving(staged, failed_write), saving(backed_up, steps + failed_write),
        saving(staged,
               baseline + "faults: [{do: io-error, when: {file: {op: write, path: ckpt/config}}}]")}) {
    EXPECT_EQ(played.judgement.verdict(), Verdict::inconclusive) << played.summary();
    EXPECT_THAT(played.summary(), HasSubstr("nothing shows whether that is part of a save"));
  }
}

INSTANTIATE_TEST_SUITE_P(Of, CheckpointNames, ::testing::Values("net", "temp", "stats.pt"));

TEST_F(DiskFaults, CorruptingAFileBesideTheSavesIsNoPass) {
  write("job.sh",
        "mkdir ckpt; echo settings >ckpt/config; for step in 1 2 3; do echo state >ckpt/stats.pt; done; "
        "mkdir end");
  const auto corrupting = [&](const char* path) {
    return play(
        "[sh, job.sh]", 1,
        fmt::format("checkpoints: ckpt\nfaults: [{{do: corrupt, {}when: {{file: {{path: end}}}}}}]", path));
  };
  const Played played = corrupting("");
  EXPECT_EQ(played.judgement.verdict(), Verdict::inconclusive);
  EXPECT_THAT(played.summary(), HasSubstr("damaged ckpt/config, which is no part of a save"));
  EXPECT_THAT(corrupting("path: ckpt/stats.pt, "), Passes());
}

TEST_F(DiskFaults, AWriteThatIsTriedAgainIsNoHiddenError) {
  EXPECT_THAT(play("'exec 3>ckpt; echo state >&3 || echo state >&3'", 1,
                   "checkpoints: ckpt\nfaults: [{do: io-error, when: {file: {op: write}}}]"),
              Passes());
}

TEST_F(DiskFaults, ASlowDiskHoldsCallsBack) {
  const Played played =
      left_by("printf a >ckpt/x & until [ -e ckpt/x ]; do :; done; printf b >other",
              "{do: slow-disk, by: 1h, path: ckpt/x, when: {file: {op: write, path: ckpt/x}}}");
  EXPECT_THAT(played.output, Not(HasSubstr("ckpt/x=a")));
  EXPECT_THAT(play_saver("plain", "faults: [{do: slow-disk, by: 1ms, when: {step: 2}}]"), Passes());
}

TEST_F(DiskFaults, APowerLossTakesWhatItIsToldTo) {
  const std::string job =
      "printf old >ckpt/a; sync ckpt/a; printf more >>ckpt/a; printf next >ckpt/b; mkdir end";
  const std::map<std::string, std::string> states = {{"all", "ckpt/a=old."},
                                                     {"data", "ckpt/a=old ckpt/b=."},
                                                     {"tail", "ckpt/a=oldmo ckpt/b=ne."},
                                                     {"zeros", "ckpt/a=old0000 ckpt/b=0000."},
                                                     {"names", "ckpt/a=oldmore."},
                                                     {"nothing", "ckpt/a=oldmore ckpt/b=next."},
                                                     {"data, path: ckpt/b", "ckpt/a=oldmore ckpt/b=."}};
  for (const auto& [lose, state] : states) {
    const Played played =
        left_by(job, fmt::format("{{do: power-loss, lose: {}, when: {{file: {{path: end}}}}}}", lose));
    EXPECT_THAT(played, Passes()) << lose;
    EXPECT_THAT(played.output, HasSubstr("left: " + state)) << lose;
  }
}

TEST_F(DiskFaults, APowerLossBringsBackWhatWasReplacedOrRemoved) {
  const std::string job =
      "printf 1 >ckpt/a; printf 2 >ckpt/b; printf 3 >ckpt/c; sync -f .; mv ckpt/b ckpt/a; rm ckpt/c; mkdir "
      "end";
  EXPECT_THAT(left_by(job, "{do: power-loss, when: {file: {path: end}}}").output,
              HasSubstr("left: ckpt/a=1 ckpt/b=2 ckpt/c=3."));
}

class Durability : public DiskFaults {
 protected:
  // The first byte of each page of ckpt/f, after `code` has worked on it as `fd` and the power has failed.
  std::string pages_after(const std::string& code, const std::string& fault = "") const {
    write("job.py", R"(
import ctypes, mmap, os, struct, sys
libc, page = ctypes.CDLL(None), mmap.PAGESIZE
if os.environ["DERAIL_ATTEMPT"] != "0":
    sys.exit(print("pages:", open("ckpt/f").read()[::page].replace("\0", "0") + "."))
os.mkdir("ckpt")
fd = os.open("ckpt/f", os.O_RDWR | os.O_CREAT)
os.write(fd, b"o" * 3 * page)
os.fsync(fd)
)" + code + "\nos.mkdir('end')");
    const Played played =
        play("[python3, job.py]", 1,
             "checkpoints: ckpt\nrestart: group\nfaults: [{do: power-loss, when: {file: {path: end}}}, " +
                 fault + "]");
    const size_t start = played.output.find("pages: ");
    return start == std::string::npos
               ? played.output + played.summary()
               : played.output.substr(start + 7, played.output.find('.', start) - start - 7);
  }
};

TEST_F(Durability, ASyncOfARangeKeepsOnlyThatRange) {
  const std::string dirty = "os.pwrite(fd, b'n' * 3 * page, 0)\n";
  EXPECT_EQ(pages_after("view = mmap.mmap(fd, 0); view[:] = b'n' * 3 * page; view.flush(page, 10)"), "ono");
  EXPECT_EQ(pages_after(dirty + "os.pwritev(fd, [b's'], 2 * page + 1, os.RWF_DSYNC)"), "oon");
  EXPECT_EQ(pages_after(dirty + "os.write(os.open('ckpt/f', os.O_WRONLY | os.O_APPEND | os.O_SYNC), b's')"),
            "ooos");
  EXPECT_EQ(pages_after(dirty + "os.fsync(fd)"), "nnn");
}

TEST_F(Durability, ASyncOfAnotherFileSystemKeepsNothing) {
  const std::string dirty = "os.pwrite(fd, b'n' * 3 * page, 0)\n";
  EXPECT_EQ(pages_after(dirty + "libc.syncfs(os.open('/proc', 0))"), "ooo");
  EXPECT_EQ(pages_after(dirty + "libc.syncfs(os.open('.', 0))"), "nnn");
  EXPECT_EQ(pages_after(dirty + "libc.syncfs(fd)"), "nnn");
}

TEST_F(Durability, ASecondSyncDoesNotWriteWhatTheFirstCouldNot) {
  const std::string failed = "os.pwrite(fd, b'n' * 2 * page, 0)\nassert libc.fsync(fd) < 0\n";
  const std::string fault = "{do: io-error, when: {file: {op: sync, nth: 2}}}";
  EXPECT_EQ(pages_after(failed + "os.fsync(fd)", fault), "ooo");
  EXPECT_EQ(pages_after(failed + "os.pwrite(fd, b'r' * page, 0); os.fsync(fd)", fault), "roo");
  EXPECT_EQ(pages_after("os.pwritev(fd, [b's'], 2 * page, os.RWF_DSYNC)\n" + failed + "os.fsync(fd)", fault),
            "oos");
  EXPECT_EQ(pages_after(R"(
view = mmap.mmap(fd, 0); view[:] = b"n" * 3 * page
try: view.flush(0, page)
except OSError: view.flush())",
                        fault),
            "onn");
}

TEST_F(Durability, FollowsCallsThatOverrideTheUsualMeaning) {
  // RWF_NOAPPEND came with Linux 6.9.
  EXPECT_EQ(pages_after(R"(
try: os.pwritev(os.open("ckpt/f", os.O_WRONLY | os.O_APPEND), [b"n"], page, 0x20)
except NotImplementedError: os.pwrite(fd, b"n", page)
except OSError: os.pwrite(fd, b"n", page)
os.fsync(fd))"),
            "ono");
  // openat2 with RESOLVE_IN_ROOT.
  EXPECT_EQ(pages_after(R"(
how = struct.pack("3Q", os.O_WRONLY | os.O_TRUNC, 0, 0x10)
other = libc.syscall(437, os.open("ckpt", 0), b"/../f", how, ctypes.c_size_t(24))
os.write(other, b"n" * page); os.fsync(other); os.write(other, b"x"))"),
            "n");
  EXPECT_THAT(left_by("python3 -c 'import os; os.mknod(\"ckpt/n\")'; mkdir end",
                      "{do: power-loss, when: {file: {path: end}}}")
                  .output,
              HasSubstr("left:."));
}

TEST_F(DiskFaults, ADirectWriteTearsBetweenSectors) {
  const std::string write_directly = "dd if=/dev/zero of=ckpt/x bs=16384 count=1 oflag=direct";
  if (!ScopedFd(open((outside() / "probe").c_str(), O_WRONLY | O_CREAT | O_DIRECT | O_CLOEXEC, 0600)) &&
      errno == EINVAL)
    GTEST_SKIP() << "this file system has no O_DIRECT";
  const Played played = left_by(write_directly, "{do: kill, when: {file: {op: write, bytes: 8200}}}");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, HasSubstr("left: ckpt/x=" + std::string(8192, '0') + "."));
}

TEST_F(DiskFaults, APowerLossKillsEveryTask) {
  const Played played = play_saver(
      "plain",
      "restart: group\nfaults: [{do: power-loss, target: worker-1, when: {file: {op: write, nth: 2}}}]\n"
      "expect: {same_as_baseline: [final.json], resumed_at: 4}",
      2);
  EXPECT_THAT(played, Passes());
  EXPECT_EQ(played.ending("worker-0"), "SIGKILL injected");
}

}  // namespace
}  // namespace derail::test
