#include "derail/core/child_process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "derail/core/error.h"
#include "derail/core/frames.h"

namespace derail::test {
namespace {

TEST(ChildProcess, ExitsInsteadOfUnwindingIntoItsParent) {
  EXPECT_EQ(describe(*ChildProcess([] {}).wait()), "exited with code 0");
  EXPECT_EQ(describe(*ChildProcess([] { throw Error("failed"); }).wait()), "exited with code 1");
  EXPECT_EQ(describe(*ChildProcess([] { throw 7; }).wait()), "exited with code 1");
}

TEST(ChildProcess, IsReapedOnceByItsLastOwner) {
  ChildProcess first([] { pause(); });
  const pid_t pid = first.pid();
  {
    const ChildProcess second = std::move(first);
    second.kill();
  }
  EXPECT_EQ(waitpid(pid, nullptr, WNOHANG), -1);
}

TEST(ChildProcess, KeepsOnlyTheNamedDescriptorsWhenDetached) {
  Pipe kept = make_pipe();
  const Pipe other = make_pipe();
  const ChildProcess child({"helper", {kept.writer.get(), -1}}, [&] {
    raise(SIGTERM);
    const std::vector<std::string> facts = {fcntl(other.writer.get(), F_GETFD) < 0 ? "closed" : "open",
                                            getsid(0) == getpid() ? "own session" : "shared session",
                                            read_file("/proc/self/comm")};
    write_all(kept.writer.get(), message_frame(facts), "a pipe");
  });
  kept.writer.reset();
  EXPECT_EQ(FrameReader(std::move(kept.reader)).next_message<std::vector<std::string>>(),
            (std::vector<std::string>{"closed", "own session", "helper\n"}));
}

TEST(ChildProcess, DiesAtOnceIfItsParentIsGone) {
  EXPECT_EQ(ChildProcess([] { die_with_parent(getppid()); }).wait()->signal, 0);
  EXPECT_EQ(ChildProcess([] { die_with_parent(getpid()); }).wait()->signal, SIGKILL);
}

}  // namespace
}  // namespace derail::test
