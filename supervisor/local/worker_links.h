// The supervisor's end of the worker library's socket.
#pragma once

#include <functional>
#include <list>

#include "derail/core/files.h"
#include "derail/core/protocol.h"
#include "derail/supervisor/loop/event_loop.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {

class WorkerLinks {
 public:
  struct HelloReply {
    ProcessTreeId tree;
    int segment;
    int64_t losses;
    std::optional<int> own_rank;  // If the segment is that of a launcher's ranks.
  };

  struct Listener {
    // Nothing if no such attempt is running. The connection is closed then.
    std::function<std::optional<HelloReply>(const Attempt&, pid_t, bool accepts_a_rank)> on_hello;
    std::function<protocol::Answer(ProcessTreeId, pid_t, const protocol::Message&, std::string_view text)>
        on_message;
    // For the topics that come without a hello. The text is what follows the task's name.
    std::function<protocol::Answer(const Attempt&, pid_t, const protocol::Message&, std::string_view text)>
        on_lone_message;
  };

  WorkerLinks(EventLoop& loop, const Path& socket, Listener listener);

  // Handles what a task has sent so far.
  void drain(ProcessTreeId tree);

 private:
  struct Link {
    ScopedFd socket;
    ProcessTreeId tree = Tracer::no_tree;
    EventLoop::Handle watch;
    pid_t process = 0;
  };
  using Links = std::list<Link>;

  void accept_links();
  void serve(Links::iterator link, int most_messages);
  bool handle(Link& link, std::string_view packet) const;

  EventLoop& loop_;
  Listener listener_;
  ScopedFd socket_;
  EventLoop::Handle watch_;
  Links links_;
};

}  // namespace derail
