// Drives a node's LocalExecutor as the coordinator says, and sends all that happens there to the coordinator.
// It decides nothing by itself but when a fault is due, and that the tasks have to go once the coordinator
// has.
#pragma once

#include <list>

#include "derail/core/frames.h"
#include "derail/supervisor/local/local_executor.h"
#include "derail/supervisor/policy/shutdown.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {

class NodeAgent {
 public:
  // Becomes the executor's listener, and takes all that the recorder gets.
  NodeAgent(const Job& job, const Path& root, FrameReader& coordinator, LocalExecutor& executor,
            EventLoop& loop, Recorder& recorder);
  ~NodeAgent() { recorder_.redirect({}); }

  // Returns when no process of the job is left on this node, or when this process's parent is gone.
  void run();

 private:
  // A task's connection for collectives.
  struct Member {
    ScopedFd socket;
    EventLoop::Handle watch;
  };

  void execute_received();
  void execute(const to_agent::Ping& ping);
  void execute(const to_agent::Place& place) { executor_.place(place.attempt, place.placement); }
  void execute(const to_agent::Start& start);
  void execute(const to_agent::Control& control);
  void execute(const to_agent::AddFault& add) { executor_.add_fault(add.fault); }
  void execute(const to_agent::Fire& fire);
  void execute(const to_agent::CollectiveEnded& ended);
  void execute(const to_agent::Inspect& /*inspect*/) {
    outbox_.emplace_back(from_agent::Answer{executor_.inspect().tasks});
  }
  void execute(const to_agent::Finalize& finalize);
  void execute(const to_agent::Close& /*close*/) { shutdown_.begin(Shutdown::Goal::end); }

  void read_from(Member& member);
  void on_event(const Event& event);
  void report_members();
  void report();
  void disconnect();

  const Job& job_;
  FrameReader& coordinator_;
  LocalExecutor& executor_;
  EventLoop& loop_;
  Recorder& recorder_;
  Shutdown shutdown_;
  std::vector<from_agent::Message> outbox_;
  std::optional<from_agent::Progress> progress_;  // Since the last report.
  bool has_lost_the_node_ = false;                // To a fault.
  ScopedFd barrier_socket_;
  std::list<Member> members_;
  std::map<int, int> waiting_;  // By rank, the socket of each member that is in a collective.
  // The runs that may have processes, each with whether its peers have been told of its loss.
  std::map<TaskState*, bool> live_runs_;
  EventLoop::Handle coordinator_watch_;
  EventLoop::Handle barrier_watch_;
};

}  // namespace derail
