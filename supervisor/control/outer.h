// The supervisor of the job within which this process runs.
#pragma once

#include "derail/supervisor/task/inspection.h"

namespace derail {

// Nothing unless there is one, and it traces this process.
std::optional<OuterSupervisor> find_outer_supervisor();

}  // namespace derail
