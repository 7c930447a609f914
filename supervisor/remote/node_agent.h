// A node's supervisor takes its orders here, and sends all that happens to the coordinator. It decides
// nothing by itself but when a fault is due, and that the tasks have to go once the coordinator has.
#pragma once

#include <list>

#include "derail/supervisor/policy/supervisor.h"
#include "derail/supervisor/remote/frames.h"

namespace derail {

class NodeAgent {
 public:
  NodeAgent(int coordinator, EventLoop& loop, Recorder& recorder, Supervisor& supervisor, const Path& root);
  ~NodeAgent();

  // Call it after each turn of the loop, and once the job has ended.
  void after_turn();

 private:
  struct Outbox;
  struct Member {
    ScopedFd socket;
    EventLoop::Handle watch;
  };

  void obey(const std::string& frame);
  void accept_members();
  void hear(Member& member);
  void on_event(const Event& event);
  void tell_of_members();
  void leave();

  EventLoop& loop_;
  Recorder& recorder_;
  Supervisor& supervisor_;
  TaskGroup& task_group_;
  FrameSocket coordinator_;
  std::unique_ptr<Outbox> outbox_;
  ScopedFd meeting_socket_;
  std::list<Member> members_;
  std::map<int, int> waiting_;               // By rank, the socket of each member that is in a collective.
  std::map<const TaskRun*, bool> occupied_;  // Each with whether its peers have been told of its loss.
  Supervisor::Progress told_;
  EventLoop::Handle orders_;
  EventLoop::Handle arrivals_;
};

}  // namespace derail
