// A history as one lane for each task, which the page draws and the trace lists.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "derail/core/history.h"

namespace derail {

struct Lane {
  struct Run {
    int attempt = 0;
    Duration from{};
    Duration until{};
    std::optional<Duration> first_step;
    std::string label;
  };

  // In the order in which they are drawn, so that the rarer ones lie on top.
  enum class Kind { save, restore, note, exit, hang, crash, fault };

  struct Mark {
    Kind kind = Kind::note;
    Duration time{};
    Duration lasts{};
    std::string label;
  };

  std::string task;  // Empty for events of the job as a whole.
  std::vector<Run> runs;
  std::vector<Mark> marks;
  bool is_notable = false;  // It was hit by a fault, crashed, failed by itself, or is to blame for a hang.
};

const char* name_of(Lane::Kind kind);

struct Lanes {
  std::vector<Lane> all;  // The job's first, and then the tasks in the order of their ranks.
  Duration length{};
};

// The history may have been cut short. Its labels hold the job's text as it is.
Lanes lanes_of(const History& history, Duration grace);

// "segfault on worker-1 after step 7".
std::string describe(const FaultFired& fault);

}  // namespace derail
