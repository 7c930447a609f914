// Holds threads at their file calls, and lets one go whenever nothing else in the job can move. That makes
// the order of several ranks' calls repeatable, and lets one rank fall as far behind as it really could.
//
// The kernel does not report that a process is blocked, so the job's threads are sampled. One that runs or
// sleeps is not stuck. If it goes on like that for the fault's patience with no progress in the job, it is
// taken to be spinning or polling, and is not waited for again until it has made progress.
#pragma once

#include <map>
#include <set>

#include "derail/inject/disk/disk_fault.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {

class CallSequencer {
 public:
  // `release` gets each thread whose turn has come. A request to a bucket is held under a negative number.
  CallSequencer(EventLoop& loop, Tracer& tracer, std::function<void(pid_t)> release)
      : loop_(loop), tracer_(tracer), release_(std::move(release)) {}

  void hold(pid_t thread, HoldOrder order, Duration patience);
  void forget(pid_t thread);

  void note_step();
  // A request that this process is working on may still join those that are held.
  void wait_for_server(pid_t process) { server_ = process; }

 private:
  void note_call(pid_t thread);
  void sample();
  bool is_server_busy();
  bool is_waiting_for_others(pid_t thread, pid_t process) const;

  EventLoop& loop_;
  Tracer& tracer_;
  std::function<void(pid_t)> release_;
  std::map<pid_t, HoldOrder> held_;
  Duration patience_{};
  pid_t server_ = 0;
  Clock::time_point last_progress_;
  std::map<pid_t, uint64_t> switches_;  // By thread, at the last sample.
  std::set<pid_t> seen_moving_;         // Since the last progress.
  std::set<pid_t> polling_;             // No longer waited for.
  std::set<pid_t> writers_;             // Threads that have ever been held.
  EventLoop::Handle timer_;
};

}  // namespace derail
