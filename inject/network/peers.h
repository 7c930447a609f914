// The tasks at the other end of a network fault.
#pragma once

#include <set>

#include "derail/inject/fault.h"

namespace derail {

// Their ranks. By default all that the fault's target does not name. If it names every task, each is cut off
// from all others.
std::set<int> peers_of(const Fault& fault, const TaskInfo& target, const std::vector<TaskInfo>& tasks);

// " to ps-0, for 2s", as the end of what a fault says that it did.
std::string describe_peers(const Fault& fault);

}  // namespace derail
