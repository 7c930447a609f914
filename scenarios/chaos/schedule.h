// A random list of faults. Those up to the first that ends an attempt are for attempt 0, and so on, so that
// any of them can be taken out.
#pragma once

#include "derail/scenarios/chaos/fault_space.h"

namespace derail {

struct DrawnFault {
  Fault fault;
  std::string family;
  bool ends_attempt = false;
};
using Schedule = std::vector<DrawnFault>;

// The same for the same arguments, on any machine.
Schedule draw_schedule(const FaultSpace& space, uint64_t seed, int64_t number);

// `plain` with these faults, and with the restarts that they may take.
Scenario scenario_with(const Scenario& plain, const Schedule& schedule);

}  // namespace derail
