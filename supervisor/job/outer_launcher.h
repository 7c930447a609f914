// derail may itself run under a scheduler or a launcher. The rank that it has there is not its tasks'.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

// The allocation's variables stay, so that srun still works within a task. So do those that the job names.
void forget_outer_rank(Environment& environment, const Job& job);

}  // namespace derail
