// The environment that a job takes over from derail.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

Environment own_environment();

// As much of derail's own as the job allows, with the folder of derail's programs added to the end of PATH.
Environment inherited_environment(const Job& job = {});

std::string addresses_variable(const std::string& role);

}  // namespace derail
