// Runs pieces of work side by side, each in a fork that has a slot of the workspace to itself.
#pragma once

#include <functional>
#include <list>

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

  // `on_done` gets what `work` returned, which is empty if its process failed.
  void start(const std::function<std::string()>& work, std::function<void(const std::string&)> on_done);

  // Until one is done, or a signal comes.
  void wait();

 private:
  struct Busy {
    int slot;
    pid_t pid;
    ScopedFd answers;
    std::function<void(const std::string&)> on_done;
    std::string answer;
  };

  Workspace& workspace_;
  int count_;
  std::list<Busy> busy_;
};

}  // namespace derail
