// Runs pieces of work side by side, each in a fork that has a slot of the workspace to itself.
#pragma once

#include <functional>
#include <list>

#include "derail/core/child_process.h"
#include "derail/core/frames.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class TrialSlots {
 public:
  // With one slot the workspace is used as it is.
  TrialSlots(Workspace& workspace, int count) : workspace_(workspace), count_(count) {}
  TrialSlots(const TrialSlots&) = delete;
  TrialSlots& operator=(const TrialSlots&) = delete;
  ~TrialSlots();  // Kills what still runs.

  bool has_room() const { return std::ssize(busy_) < count_; }
  bool is_idle() const { return busy_.empty(); }

  // Gets what `work` returned, or nothing if its process failed.
  using Callback = std::function<void(std::optional<std::string_view>)>;
  void start(const std::function<std::string()>& work, Callback on_done);

  // Until one is done, or a signal comes.
  void wait();

 private:
  struct Busy {
    int slot;
    ChildProcess process;
    FrameReader answer;
    Callback on_done;
  };

  Workspace& workspace_;
  int count_;
  std::list<Busy> busy_;
};

}  // namespace derail
