// Tells crashes from signals that a process survives, and makes a process crash that links nothing of ours.
#pragma once

#include <map>
#include <set>

#include "derail/inject/victim.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {

class CrashWatch {
 public:
  struct Listener {
    std::function<void(ProcessTreeId, pid_t process, int signal)> on_dying;  // At once.
    // When the stacks have been taken. `who` and `last_step` are left to the callee.
    std::function<void(ProcessTreeId, Crashed, Clock::time_point when)> on_crash;
  };

  CrashWatch(Tracer& tracer, Listener listener) : tracer_(tracer), listener_(std::move(listener)) {}

  void on_signal(pid_t thread, int signal);
  void on_thread_ending(pid_t thread);
  void on_exit(pid_t process) { crashed_.erase(process); }

  void divert(pid_t process, ForcedAction forced);

 private:
  struct CrashSignal {
    int signal = 0;
    std::optional<uint64_t> address;
    Registers registers;  // Where the thread really was.
    std::string detail;
  };

  void report(pid_t thread, const CrashSignal& crash_signal);
  bool apply(pid_t thread, ForcedAction forced);

  Tracer& tracer_;
  Listener listener_;
  std::map<pid_t, CrashSignal> handled_;  // By thread: the last signal that went to a handler.
  std::map<pid_t, Registers> origins_;    // By thread: its registers before it was diverted.
  std::set<pid_t> crashed_;
};

}  // namespace derail
