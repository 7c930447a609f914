// The process in which a job is supervised. It is one of its own so that it can enter namespaces, own every
// wait, and stop the job if its parent is killed.
#pragma once

#include "derail/supervisor/loop/recorder.h"

namespace derail {

struct SupervisorProcess {
  // In the child.
  std::vector<int> kept_descriptors;
  std::function<void(EventLoop&, Recorder&)> body;
  Recorder::Echo echo = Recorder::Echo::none;

  // In the parent.
  std::function<void(Event)> on_event = [](const Event&) {};
  std::function<void(std::string_view lines)> on_output;
  std::function<void(const FileCalled&)> on_side_call = [](const FileCalled&) {};
  std::function<void(int pipe)> before_each_read = [](int) {};

  // Returns once the child has ended. Throws an Error if `body` has thrown, or the child was killed. The
  // caller must have a single thread.
  void run() const;
};

}  // namespace derail
