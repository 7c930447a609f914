// The network between a job's tasks, and its faults (docs/network.md).
//
// A thread of its own passes the frames on, so that traffic does not wait while the supervisor takes stacks.
// derail reaches the tasks through pipes and Unix sockets, which no fault here touches.
#pragma once

#include <mutex>
#include <thread>

#include "derail/supervisor/job/conventions.h"
#include "derail/supervisor/network/links.h"
#include "derail/supervisor/network/switch.h"
#include "derail/supervisor/task/task_run.h"

namespace derail {

class Network {
 public:
  // As for Links. `on_healed` is called whenever a partition has ended.
  Network(std::vector<TaskInfo> tasks, uint64_t seed, EventLoop& loop, Recorder& recorder,
          std::function<void()> on_healed);
  ~Network();

  // Nothing if this system can make one.
  static std::optional<std::string> why_impossible();

  Placement placement() const;
  void enter(int rank) const { links_.enter(rank); }

  // Throws an Error if the task has no peer to be troubled with.
  void trouble(int number, const Fault& fault, const NetworkFault& trouble, const TaskRun& run);

  // False if nothing was wrong with its network.
  bool heal(const TaskRun& run);
  void on_replaced(const TaskRun& run);

  // Records what the faults have done since the last call.
  void catch_up();

 private:
  using Key = std::pair<int, int>;  // The task's rank, and the fault.
  struct Standing {
    Attempt who;
    bool is_partition = false;
    EventLoop::Handle timer;
  };
  struct Felt {
    Key key;
    Flow flow;
    Clock::time_point time;
  };

  void pass_frames(const std::stop_token& stop);
  void end(Key key, bool is_healed);
  bool end_all(const TaskRun& run, bool is_healed);

  std::vector<TaskInfo> tasks_;
  EventLoop& loop_;
  Recorder& recorder_;
  std::function<void()> on_healed_;
  Links links_;
  ScopedFd news_;  // Event descriptors: for the loop, and for the thread.
  ScopedFd wake_;
  EventLoop::Handle watch_;
  std::map<Key, Standing> standing_;

  std::mutex mutex_;  // For the next two.
  Switch switch_;
  std::vector<Felt> felt_;
  std::jthread thread_;
};

}  // namespace derail
