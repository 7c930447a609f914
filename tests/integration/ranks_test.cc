// Which process is which rank, under launchers within a task and around derail itself.
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Ranks : public Sandbox {
 protected:
  // `launcher` starts two ranks, which each call train(rank). They meet at a named pipe.
  std::string signalled_by(const std::string& launcher, const std::string& target) const {
    write("job.py", R"(
import multiprocessing, os, signal, socket, subprocess, sys
def train(rank):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    port = socket.create_server(("127.0.0.1", 0))
    with open("gate", "rw"[rank]): pass
    if rank == 0: print("ready")
    signal.sigwait([signal.SIGUSR1])
    print("rank", rank, "got it")
    os.kill(int(open("first").read()), signal.SIGKILL)
def start(rank, **variables):
    return subprocess.Popen([sys.executable, "job.py", str(rank)], env=os.environ | variables)
if len(sys.argv) > 1 and __name__ == "__main__":
    train(int(sys.argv[1]))
elif __name__ == "__main__":
    os.mkfifo("gate")
    with open("first", "w") as file: print(os.getpid(), file=file)
)" + launcher);
    return play("[python3, job.py]", 1,
                "grace: 0\nfaults: [{do: signal, signal: SIGUSR1, target: " + target +
                    ", when: {output: ready}}]")
        .output;
  }

  void expect_both_found(const std::string& launcher) const {
    EXPECT_THAT(signalled_by(launcher, "rank-0"),
                AllOf(HasSubstr("rank 0 got it"), Not(HasSubstr("rank 1 got it"))));
    EXPECT_THAT(signalled_by(launcher, "rank-1"),
                AllOf(HasSubstr("rank 1 got it"), Not(HasSubstr("rank 0 got it"))));
  }
};

TEST_F(Ranks, OfMpich) { expect_both_found("    start(0, PMI_RANK='0'); start(1, PMI_RANK='1').wait()"); }

TEST_F(Ranks, OfALauncherThatIsTheFirstRankItself) {
  expect_both_found("    start(1, LOCAL_RANK='1', WORLD_SIZE='2'); train(0)");
}

TEST_F(Ranks, OfMultiprocessing) {
  expect_both_found(
      "    for rank in 0, 1: multiprocessing.get_context('spawn').Process(target=train, "
      "args=[rank]).start()");
}

TEST_F(Ranks, OfAnOuterLauncherAreNotInherited) {
  const std::array names = {"SLURM_JOB_ID", "SLURM_PROCID", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "RANK"};
  for (const char* name : names) setenv(name, "7", 1);
  const std::string show = "echo got $SLURM_JOB_ID,$SLURM_PROCID,$PMI_RANK,$OMPI_COMM_WORLD_RANK,$RANK.";
  EXPECT_THAT(play(show).output, HasSubstr("got 7,,,,7."));
  setenv("WORLD_SIZE", "8", 1);
  EXPECT_THAT(play(show).output, HasSubstr("got 7,,,,."));
  EXPECT_THAT(play(show, 1, "inherit_env: ['*', PMI_RANK]").output, HasSubstr("got 7,,7,,."));
  for (const char* name : names) unsetenv(name);
  unsetenv("WORLD_SIZE");
}

}  // namespace
}  // namespace derail::test
