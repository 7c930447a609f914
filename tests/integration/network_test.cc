#include <fmt/core.h>
#include <unistd.h>

#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class NetworkFaults : public Sandbox {
 protected:
  void SetUp() override {
    if (const auto cause = why_no_veth_devices()) GTEST_SKIP() << *cause;
    write("talker.py", read_file(source_folder() / "tests/victims/talker.py"));
  }

  static std::string fault(const std::string& keys) {
    return fmt::format("faults: {{target: worker-1, when: {{file: {{op: create, path: ckpt-1}}}}, {}}}\n",
                       keys);
  }
  static std::string talker(const char* way) {
    return fmt::format("[{}, talker.py, {}]", is_present("/usr/bin/python3") ? "/usr/bin/python3" : "python3",
                       way);
  }
  Played talk(const std::string& keys, const std::string& rest = "") const {
    return play(talker("stream"), 2, fault(keys) + rest);
  }
};

TEST_F(NetworkFaults, APartitionCutsOnlyTheChosenDirectionsAndPeers) {
  for (const auto& [direction, first, second] :
       {std::tuple("both", "missed", "missed"), {"in", "heard", "missed"}, {"out", "missed", "heard"}}) {
    const Played played =
        play(talker("datagrams"), 3,
             fault(fmt::format("do: partition, peers: worker-0, direction: {}", direction)));
    EXPECT_THAT(played, Passes());
    EXPECT_THAT(played.output, HasSubstr(fmt::format("[worker-0]: {}", first))) << direction;
    EXPECT_THAT(played.output, HasSubstr(fmt::format("[worker-1]: {}", second))) << direction;
  }
}

TEST_F(NetworkFaults, AStreamComesWholeThroughAPartitionThatHeals) {
  const Played played = talk("do: partition, for: 2s");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, HasSubstr("answer whole"));
  EXPECT_EQ(played.history().all<FaultHealed>().size(), 1);
}

TEST_F(NetworkFaults, ADelayHoldsEachWayBack) {
  const Played played = talk("do: delay, by: 60ms, jitter: 10ms");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, ContainsRegex("answer whole after [0-9]{3,}"));
}

TEST_F(NetworkFaults, AResetBreaksBothEndsAndIsNoFailureOfTheJobs) {
  const Played played = talk("do: reset", "expect: {outcome: failed, peers_exit_within: 1m}");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, HasSubstr("[worker-0]: failed with ConnectionResetError"));
  EXPECT_THAT(played.output, HasSubstr("[worker-1]: failed with"));
  EXPECT_EQ(played.ending("worker-1"), "1 fallout");
}

TEST_F(NetworkFaults, ALongPartitionIsReportedAsAHangAndEndsWithTheAttempt) {
  const std::string watchdog = "hang_timeout: 3s\nstart_timeout: 1m\nprogress: step\n";
  write("talker.py", "print('step')\n" + read_file(folder() / "talker.py"));
  const Played hung = talk("do: partition", watchdog);
  EXPECT_EQ(hung.verdict(), Verdict::fail);
  EXPECT_EQ(hung.history().outcome(), Outcome::hung);
  EXPECT_THAT(talk("do: partition", watchdog + "restart: group\nexpect: {hang: {task: worker-1}}"), Passes());
}

TEST_F(NetworkFaults, AFaultThatNoTrafficMeetsIsInconclusive) {
  EXPECT_THAT(play("[derail-trainer]", 2, "faults: {do: partition, target: worker-1, when: {step: 3}}"),
              IsInconclusiveWith("fault-not-fired"));
}

TEST_F(NetworkFaults, LeaveTheHostsNetworkAloneAndNeedNoRoot) {
  Command command;
  if (geteuid() == 0) command = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  std::filesystem::copy(build_folder() / "bin/derail", outside());
  const Path file = write_scenario(talker("stream"), 2, fault("do: partition, for: 2s"));
  run({"chmod", "-R", "a+rwX", folder().parent_path()}, folder());
  command.insert(command.end(), {outside() / "derail", "run", file});
  Program derail(command, folder());
  derail.await("fault: partition");
  EXPECT_THAT(read_file("/proc/self/net/dev"), ::testing::Not(HasSubstr("task1:")));
  EXPECT_EQ(derail.finish().status, 0);
}

TEST_F(NetworkFaults, AreRefusedBeforeTheStartWhereTheyCannotWork) {
  const Path file = write_scenario("touch started", 2, fault("do: reset"));
  const Finished forbidden = run({"forbid", "namespaces", "--", "derail", "run", file}, folder());
  EXPECT_EQ(forbidden.status, 2);
  EXPECT_THAT(forbidden.text, HasSubstr("network faults need network namespaces"));
  EXPECT_EQ(run({"derail", "run", write_scenario("true", 2, fault("do: reset") + "network: host")}, folder())
                .status,
            2);
}

}  // namespace
}  // namespace derail::test
