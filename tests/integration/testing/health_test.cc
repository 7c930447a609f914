// The control plane as workers and other programs use it.
#include "derail/supervisor/rpc/health.h"

#include <grpcpp/generic/generic_stub.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "derail/supervisor/rpc/channel.h"
#include "derail/testing/testing.h"

namespace {

using namespace derail::testing;
using namespace std::chrono_literals;
using derail::Health;

// Worker 0 tells the test where the socket is, and then all sleep.
class Peers : public testing::Test {
 protected:
  void SetUp() override {
    cluster_.start("worker-0");
    cluster_.start("worker-1");
    started_.wait_for(2);
    const std::string variables =
        derail::read_file("/proc/" + std::to_string(*cluster_.pid("worker-0")) + "/environ");
    socket_ = variables.c_str() + variables.find("DERAIL_CONTROL=") + sizeof("DERAIL_CONTROL");
  }

  // grpc.health.v1, by its bytes: the request is field 1 with the name, and the reply field 1 with 1 for
  // SERVING.
  std::string standard_health(const std::string& service) const {
    grpc::GenericStub stub(derail::rpc::connect(socket_));
    const grpc::Slice bytes(std::string{'\n', static_cast<char>(service.size())} + service);
    const grpc::ByteBuffer request(&bytes, 1);
    grpc::ByteBuffer reply;
    grpc::ClientContext context;
    std::promise<grpc::Status> done;
    stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request, &reply,
                   [&](const grpc::Status& status) { done.set_value(status); });
    if (const grpc::Status status = done.get_future().get(); !status.ok())
      return status.error_code() == grpc::NOT_FOUND ? "unknown" : "error";
    grpc::Slice answer;
    EXPECT_TRUE(reply.DumpToSingleSlice(&answer).ok());
    return answer.size() == 2 && answer.begin()[1] == 1 ? "serving" : "not serving";
  }

  const Shared<int> started_;
  Cluster cluster_{{.workers = 3}, {[](Shared<int> count) { count.add(1), pause(); }, started_}};
  derail::Path socket_;
};

TEST_F(Peers, UpUnavailableAndInvalid) {
  derail::PeerHealth peers(socket_);
  EXPECT_EQ(peers.check("worker-1"), Health::up);
  EXPECT_EQ(peers.check("/job:worker/replica:0/task:1"), Health::up);
  EXPECT_EQ(peers.check("worker-2"), Health::unavailable) << "never started";
  cluster_.terminate("worker-1");
  EXPECT_EQ(peers.check("worker-1"), Health::unavailable);
  for (const char* name : {"", "localhost", "worker-", "/job:worker/task:x"})
    EXPECT_EQ(peers.check(name), Health::invalid_name) << name;
}

TEST_F(Peers, ARestartIsReportedOnceToWhoeverKnewTheOldOne) {
  derail::PeerHealth peers(socket_);
  ASSERT_EQ(peers.check("worker-1"), Health::up);
  cluster_.terminate("worker-1");
  cluster_.start("worker-1");
  EXPECT_EQ(derail::PeerHealth(socket_).check("worker-1"), Health::up);
  EXPECT_EQ(peers.check("worker-1"), Health::restarted);
  EXPECT_EQ(peers.check("worker-1"), Health::up);
}

TEST_F(Peers, AFrozenOneExceedsTheDeadlineUntilItThaws) {
  derail::PeerHealth peers(socket_);
  cluster_.inject({"freeze", "worker-1"});
  EXPECT_EQ(peers.check("worker-1", 100ms), Health::deadline_exceeded);
  auto patient = std::async(std::launch::async, [&] { return peers.check("worker-1", std::nullopt); });
  cluster_.heal("worker-1");
  EXPECT_EQ(patient.get(), Health::up);
}

TEST_F(Peers, TheStandardHealthServiceKnowsTheJobAndEachTask) {
  EXPECT_EQ(standard_health(""), "serving");
  EXPECT_EQ(standard_health("worker-1"), "serving");
  EXPECT_EQ(standard_health("worker-2"), "not serving");
  EXPECT_EQ(standard_health("ps-0"), "unknown");
  cluster_.inject({"freeze", "worker-1"});
  EXPECT_EQ(standard_health("worker-1"), "not serving");
}

TEST_F(Peers, OnlyTheUserCanReachTheSocket) {
  struct stat folder {};
  ASSERT_EQ(stat(socket_.parent_path().c_str(), &folder), 0);
  EXPECT_EQ(folder.st_mode & 0777, 0700);
  EXPECT_EQ(folder.st_uid, geteuid());
}

}  // namespace
