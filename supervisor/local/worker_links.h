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
  };

  struct Listener {
    // Nothing if no such attempt is running. The connection is closed then.
    std::function<std::optional<HelloReply>(const Attempt&, pid_t)> on_hello;
    std::function<protocol::Answer(ProcessTreeId, const protocol::Message&, std::string_view text)>
        on_message;
    std::function<void(const Attempt&, int64_t step)> on_watched_step;
  };

  WorkerLinks(EventLoop& loop, const Path& socket, Listener listener);

  // Handles what a task has sent so far.
  void drain(ProcessTreeId tree);

 private:
  struct Link {
    ScopedFd socket;
    ProcessTreeId tree = Tracer::no_tree;
    EventLoop::Handle watch;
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
