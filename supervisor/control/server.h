// Serves the requests (requests.h) on a running supervisor's socket. It never blocks the event loop. A client
// that does not read its stream is cut off.
#pragma once

#include <deque>
#include <list>

#include "derail/core/frames.h"
#include "derail/supervisor/policy/supervisor.h"

namespace derail {

class ControlServer {
 public:
  ControlServer(EventLoop& loop, Recorder& recorder, Supervisor& supervisor, const Path& root,
                bool accepts_commands);
  ~ControlServer();

  // Answers the waiting requests whose condition now holds, and writes without blocking.
  void after_turn();

 private:
  struct Client {
    FrameReader socket;
    EventLoop::Handle watch;
    std::string backlog;
    bool has_asked = false;
    bool awaits_room = false;
    bool follows_events = false;
    std::optional<uint64_t> changes_told;  // Set if it follows changes.
    bool is_gone = false;
    std::function<bool()> is_due;  // Set while the answer has to wait.
  };
  class RequestHandler;

  void watch(Client& client, bool for_room);
  void read_request(Client& client);
  void serve(Client& client, std::string_view bytes);
  void on_event(const Event& event);

  EventLoop& loop_;
  Recorder& recorder_;
  Supervisor& supervisor_;
  bool accepts_commands_;
  ScopedFd socket_;
  EventLoop::Handle watch_;
  std::list<Client> clients_;
  std::deque<std::string> recent_events_;  // As frames.
  size_t recent_bytes_ = 0;
};

}  // namespace derail
