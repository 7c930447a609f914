// Raises the alarm when a job has made no progress for too long.
#pragma once

#include <algorithm>
#include "derail/supervisor/job/job.h"
#include "derail/supervisor/loop/event_loop.h"

namespace derail {

class Watchdog {
 public:
  using Alarm = std::function<void(Duration limit, bool before_first_progress)>;

  Watchdog(EventLoop& loop, const Job& job, Alarm alarm);

  // A task has been started, and gets `start_timeout` for its first progress.
  void start();
  void stop() { timer_ = {}; }
  void note_progress();

  // Restarts the count, for when derail itself could not read the job's progress.
  void extend_deadline(Duration more = {}) { last_sign_ = std::max(last_sign_, Clock::now() + more); }

 private:
  Duration limit() const;
  void arm();

  EventLoop& loop_;
  Duration hang_timeout_;
  Duration start_timeout_;
  Alarm alarm_;
  bool is_starting_ = true;
  Clock::time_point last_sign_;
  EventLoop::Handle timer_;
};

}  // namespace derail
