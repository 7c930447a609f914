// The faults that a worker carries out on itself, inside a call of the worker library.
#pragma once

#include "derail/core/protocol.h"

namespace derail {

// Returns, throws or never returns, as the answer says.
void obey(const protocol::Answer& answer);

}  // namespace derail
