// The private socket of a running supervisor.
#include <sys/socket.h>

#include "derail/core/local_socket.h"
#include "derail/supervisor/control/client.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/run_job.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

class SupervisorSocket : public Sandbox {
 protected:
  // Calls `act` once the job's only task is running its program, and then ends the job.
  History while_running(const std::function<void(const Path& socket)>& act) const {
    const Job job{.roles = {{.name = "worker", .command = shell_command("echo step 1; exec sleep 600")}},
                  .source = folder(),
                  .progress = R"(step (?P<step>\d+))"};
    Workspace workspace(job);
    workspace.reset();
    const Path socket = supervisor_socket(workspace.root());
    return run_job(job, workspace, {}, {[&](const Event& event) {
                     if (!std::holds_alternative<StepReported>(event.data)) return;
                     act(socket);
                     ControlClient(socket).ask(requests::Terminate{"all", false});
                   }});
  }
};

TEST_F(SupervisorSocket, HangsUpOnAMalformedOrHugeRequestAndGoesOn) {
  const History history = while_running([](const Path& socket) {
    for (const std::string& request : {std::string("status\n"), std::string(size_t{5} << 20, 'x')}) {
      FrameReader connection(connect_to(socket, SOCK_STREAM));
      EXPECT_EQ(send_frame(connection.descriptor(), request), request.size() < 100);
      EXPECT_EQ(connection.next(), std::nullopt);
    }
    EXPECT_TRUE(ControlClient(socket).status().at(0).running);
  });
  EXPECT_EQ(history.outcome(), Outcome::completed);
}

TEST_F(SupervisorSocket, AcceptsAFreezeOfARank) {
  const History history = while_running(
      [](const Path& socket) { ControlClient(socket).inject({.kind = "freeze", .target = "rank-0"}); });
  EXPECT_EQ(history.all<FaultFired>().size(), 1);
}

}  // namespace
}  // namespace derail::test
