// One run under one schedule, and what each of its faults cost.
#pragma once

#include "derail/scenarios/chaos/schedule.h"
#include "derail/scenarios/explore/trial.h"

namespace derail {

struct Toll {
  bool has_fired = false;
  bool was_during_recovery = false;
  std::optional<Duration> to_detect;   // Until a task has ended, or the watchdog has spoken.
  std::optional<Duration> to_recover;  // Until the first step afterwards.
  std::optional<int64_t> steps_lost;
};

struct Bout {
  std::vector<Finding> findings;  // The gravest first. A fault that did not fire is none.
  std::vector<Toll> tolls;        // By fault.
  bool has_resumed = false;
  bool has_crossed_mounts = false;

  Verdict verdict() const { return Judgement{findings}.verdict(); }
  bool fails_with(const std::string& kind) const;
};

// In a slot. Its history and logs go to `folder`.
Bout run_bout(Testbed& testbed, const Subject& subject, const Scenario& scenario, const Path& folder);

std::string encode(const Bout& bout);
Bout decode_bout(const std::string& text);

// A line of schedules.jsonl.
std::string line_for(int64_t number, const Scenario& scenario, const Bout& bout);

}  // namespace derail
