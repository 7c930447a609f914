// The network between a job's tasks, and its faults.
//
// A thread of its own passes the frames on, so that traffic does not wait while the supervisor takes stacks.
// derail reaches the tasks through pipes and Unix sockets, which no fault here touches.
#pragma once

#include <mutex>
#include <thread>

#include "derail/inject/network/switch.h"
#include "derail/supervisor/job/conventions.h"
#include "derail/supervisor/loop/recorder.h"
#include "derail/supervisor/network/links.h"

namespace derail {

class Network {
 public:
  // The caller must have a single thread, as for Links. `on_healed` is called whenever a fault that stalls
  // the job has ended.
  Network(std::vector<TaskInfo> tasks, uint64_t seed, EventLoop& loop, Recorder& recorder,
          std::function<void()> on_healed);
  ~Network();

  // Nothing if this system can make one.
  static std::optional<std::string> why_impossible();

  Placement placement() const;
  void enter(int rank) const { links_.enter(rank); }

  // `number` is the fault's place in the job's list. Throws an Error if the task has no peer.
  void add_fault(int number, const Fault& fault, const NetworkFault& effect, const TaskInfo& task,
                 const Attempt& who);

  // Both end the attempt's faults. False if it had none.
  bool heal(const Attempt& who) { return end_all(who, true); }
  void on_replaced(const Attempt& who) { end_all(who, false); }

  // Records what the faults have done since the last call.
  void catch_up();

 private:
  using Key = std::pair<int, int>;  // The task's rank, and the fault.
  struct ActiveFault {
    Attempt who;
    bool stalls_job = false;
    EventLoop::Handle timer;
  };
  struct Felt {
    Key key;
    Flow flow;
    Clock::time_point time;
  };

  void pass_frames(const std::stop_token& stop);
  void end(Key key, bool is_healed);
  bool end_all(const Attempt& who, bool is_healed);

  std::vector<TaskInfo> tasks_;
  EventLoop& loop_;
  Recorder& recorder_;
  std::function<void()> on_healed_;
  Links links_;
  ScopedFd wake_loop_;  // Both are eventfds.
  ScopedFd wake_thread_;
  EventLoop::Handle watch_;
  std::map<Key, ActiveFault> active_;

  std::mutex mutex_;  // For the next two.
  Switch switch_;
  std::vector<Felt> felt_;
  std::jthread thread_;
};

}  // namespace derail
