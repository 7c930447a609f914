#include "derail/diagnosis/hangs.h"

#include "derail/core/text.h"
#include "derail/diagnosis/stack_text.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Each rank runs the function that is named for it, once all are ready.
class Hangs : public Sandbox {
 protected:
  Stalled stall_of(const std::vector<std::string>& functions, bool under_launcher = false) const {
    write("job.py", R"(import os, signal, sys
def read(): os.read(os.pipe()[0], 1)
def lock(): signal.pause()
def barrier(): read()
def all_reduce(): read()
def stop(): os.kill(os.getpid(), signal.SIGSTOP)
def spin():
    while True: pass
rank = os.environ["RANK"]
open("ready-" + rank, "w")
if sum(name.startswith("ready") for name in os.listdir()) == len(sys.argv) - 1: print("ready")
globals()[sys.argv[1 + int(rank)]]()
)");
    const std::string job = "/usr/bin/python3 job.py " + join(functions, " ");
    const Played played = play(
        under_launcher ? "for r in 0 1 2; do RANK=$r WORLD_SIZE=3 " + job + " & done; wait" : "exec " + job,
        under_launcher ? 1 : static_cast<int>(functions.size()), "hang_timeout: 1s\nstart_timeout: none");
    EXPECT_THAT(played, FailsWith("hang"));
    return *played.history().all<Stalled>().at(0);
  }
};

TEST_F(Hangs, TheStoppedOne) {
  EXPECT_THAT(diagnose(stall_of({"read", "stop"})).culprits, ElementsAre("worker-1"));
}

TEST_F(Hangs, TheSpinningOne) {
  EXPECT_THAT(diagnose(stall_of({"spin", "read"})).summary,
              HasSubstr("worker-0 is spinning in spin at job.py"));
}

TEST_F(Hangs, TheOneThatSleepsWhileTheOthersSpin) {
  EXPECT_THAT(diagnose(stall_of({"spin", "lock", "spin"})).culprits, ElementsAre("worker-1"));
}

TEST_F(Hangs, TheOddOneOutWithTheOthersMergedByRange) {
  const Stalled stall = stall_of({"read", "read", "read", "lock", "read"});
  EXPECT_THAT(diagnose(stall).culprits, ElementsAre("worker-3"));
  EXPECT_THAT(format_stall(stall), HasSubstr("worker-[0-2,4]: python3"));
  EXPECT_THAT(format_stall(stall), HasSubstr("(4 processes alike)"));
}

TEST_F(Hangs, TheOneThatIsAtNoCollective) {
  EXPECT_THAT(diagnose(stall_of({"lock", "all_reduce"})).summary,
              HasSubstr("worker-1 waits at all_reduce; worker-0 has not arrived, and is in lock"));
}

TEST_F(Hangs, RanksAtDifferentCollectives) {
  const Diagnosis tie = diagnose(stall_of({"barrier", "all_reduce"}));
  EXPECT_THAT(tie.summary,
              HasSubstr("different collectives: worker-1 waits at all_reduce, worker-0 waits at barrier"));
  EXPECT_THAT(tie.culprits, IsEmpty());
  EXPECT_THAT(diagnose(stall_of({"barrier", "all_reduce", "all_reduce"})).culprits, ElementsAre("worker-0"));
}

TEST_F(Hangs, NobodyWithoutEvidence) {
  for (const std::vector<std::string>& functions :
       {std::vector<std::string>{"read", "read", "read"}, {"read", "lock"}}) {
    const Diagnosis diagnosis = diagnose(stall_of(functions));
    EXPECT_THAT(diagnosis.culprits, IsEmpty());
    EXPECT_EQ(diagnosis.summary, "the evidence names no culprit");
  }
}

TEST_F(Hangs, ARankUnderTheJobsOwnLauncher) {
  EXPECT_THAT(diagnose(stall_of({"read", "read", "lock"}, true)).summary,
              HasSubstr("rank-2 is the odd one out"));
}

TEST_F(Hangs, TheMissingRankAtOurBarrier) {
  const Played played =
      play("[derail-trainer]", 3,
           "hang_timeout: 2s\nstart_timeout: none\nfaults: {do: hang, target: worker-1, when: {step: 2}}");
  const Diagnosis diagnosis = diagnose(*played.history().all<Stalled>().at(0));
  EXPECT_THAT(diagnosis.summary,
              HasSubstr("worker-[0,2] wait at an all-reduce of 1 int32; worker-1 has not arrived"));
  EXPECT_THAT(diagnosis.culprits, ElementsAre("worker-1"));
}

TEST_F(Hangs, ARankThatWaitsForOneThatHasFinishedIsNoCulprit) {
  write("job.py",
        "import os, signal\ndef barrier(): print('waiting'); signal.pause()\nif os.environ['RANK'] == '0': "
        "barrier()");
  const Played played =
      play("test $RANK = 1 || exec /usr/bin/python3 job.py", 2, "hang_timeout: 1s\nstart_timeout: none");
  const Diagnosis diagnosis = diagnose(*played.history().all<Stalled>().at(0));
  EXPECT_THAT(diagnosis.summary, HasSubstr("for worker-1, which is not running"));
  EXPECT_THAT(diagnosis.culprits, IsEmpty());
}

TEST_F(Hangs, ASurvivorThatWaitsForADeadPeerIsNoCulprit) {
  // The watchdog starts with the first output, which comes once worker-1 has gone.
  const Played played =
      play("mkfifo p 2>&-; test $RANK = 0 || { exec 3>p; exit 3; }; cat p; echo alone; exec sleep 1000", 2,
           "hang_timeout: 300ms\nstart_timeout: none\nexpect: {outcome: hung}");
  const Diagnosis diagnosis = diagnose(*played.history().all<Stalled>().at(0));
  EXPECT_THAT(diagnosis.summary, HasSubstr("after the loss of worker-1"));
  EXPECT_THAT(diagnosis.culprits, IsEmpty());
}

}  // namespace
}  // namespace derail::test
