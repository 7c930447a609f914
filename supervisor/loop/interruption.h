// Ctrl-C, SIGTERM and SIGHUP as a request to stop in good order.
#pragma once

#include "derail/core/descriptor.h"
#include "derail/supervisor/loop/event_loop.h"

namespace derail {

// From now on the first such signal stops a running job as a time-out would, and the second kills it.
void catch_interruptions();

bool was_interrupted();

// For a forked child, which leaves these signals to its parent.
void forget_interruptions();

// Yields a byte for each signal. -1 before `catch_interruptions`.
int interruption_descriptor();

// While it lives, the jobs that this process runs hear of no signal, and only of this.
class JobKillSwitch {
 public:
  JobKillSwitch();
  JobKillSwitch(const JobKillSwitch&) = delete;
  ~JobKillSwitch();

  // The job's outcome is then `interrupted`.
  void press() const;

 private:
  Pipe pipe_ = make_pipe();
  int earlier_reader_;
};

// Calls back once for each signal, for as long as it lives.
class InterruptionWatch {
 public:
  InterruptionWatch(EventLoop& loop, EventLoop::Callback on_interruption);

 private:
  EventLoop::Handle watch_;
};

}  // namespace derail
