// A fault as a value: what to do, to whom and when. Scenario files and tests build the same thing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "derail/core/clock.h"

namespace derail {

// At most one of the first five is set. With none, the fault is due at once.
struct Trigger {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  std::optional<std::string> point;
  std::optional<std::string> output;  // A pattern.
  std::optional<Duration> after;      // Since the target's attempt began.

  std::optional<int> attempt;  // Any, if not set.
  int nth = 1;                 // For `point` and `output`: which occurrence within an attempt.
  Duration delay{};
};

enum class Corruption { truncate, flip, remove };

struct Fault {
  static constexpr int always = INT32_MAX;

  std::string kind;
  std::string target = "all";
  Trigger when;
  int times = 1;

  // Each kind reads only its own of these.
  int signal = 0;
  int code = 1;
  std::optional<Duration> lasts;
  std::optional<Duration> grace;
  Duration by = std::chrono::milliseconds(100);
  uint64_t headroom = 0;
  std::string path;
  Corruption how = Corruption::truncate;
};

// "segfault on worker-1 at step 7".
std::string describe(const Fault& fault);

}  // namespace derail
