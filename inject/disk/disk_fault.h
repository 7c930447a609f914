// Which of a task's disk faults a file call meets. The supervisor asks at each call, and does to the thread
// what the answer says.
#pragma once

#include <tuple>

#include "derail/inject/victim.h"

namespace derail {

// The first that has this action for the call, or null. `is_trigger` if that call has just set a fault off.
DiskFault* find_disk_fault(std::vector<DiskFault>& faults, DiskFault::Action action, const FileCall& call,
                           bool is_trigger);

// By either of its paths. An empty glob matches anything.
bool is_on_path(const FileCall& call, const std::string& glob);

// Held calls are released in ascending order of this key.
using HoldOrder = std::tuple<bool, int, int64_t, std::vector<int>>;
HoldOrder hold_order(const Fault& hold, const FileCall& call, int64_t process_birth);

}  // namespace derail
