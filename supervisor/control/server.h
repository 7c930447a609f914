// Takes questions and orders for a running supervisor: one line of JSON in, and one line or a stream out.
// It never blocks the loop. A caller that does not read its stream is cut off.
#pragma once

#include <deque>
#include <list>

#include "derail/supervisor/policy/supervisor.h"

namespace derail {

class ControlServer {
 public:
  ControlServer(EventLoop& loop, Recorder& recorder, Supervisor& supervisor, const Path& root,
                bool takes_orders);
  ~ControlServer();

  // Answers those whose time has come, and sends what the sockets take.
  void after_turn();

 private:
  struct Caller {
    ScopedFd socket;
    EventLoop::Handle watch;
    std::string request;
    std::string backlog;
    bool awaits_room = false;
    bool is_subscribed = false;
    std::optional<uint64_t> changes_told;  // Set if it follows changes.
    bool is_gone = false;
    std::function<bool()> is_due;  // Set while the answer has to wait.
  };

  void accept_callers();
  void watch(Caller& caller, bool for_room);
  void read_request(Caller& caller);
  void serve(Caller& caller);
  void on_event(std::string_view line);

  EventLoop& loop_;
  Recorder& recorder_;
  Supervisor& supervisor_;
  bool takes_orders_;
  ScopedFd socket_;
  EventLoop::Handle watch_;
  std::list<Caller> callers_;
  std::deque<std::string> recent_events_;
  size_t recent_bytes_ = 0;
};

}  // namespace derail
