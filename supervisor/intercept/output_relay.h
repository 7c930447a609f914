// Finds output that a task has printed and derail cannot read yet. In `train | tee log`, a step's line can
// still be on its way when the job makes its next file call.
#pragma once

#include "derail/supervisor/process/tracer.h"

namespace derail {

// Whether something that the thread has printed is with another process of its task, which has yet to pass
// it on.
bool is_output_being_relayed(pid_t thread, Tracer& tracer);

}  // namespace derail
