// Makes a write land only its first bytes.
#pragma once

#include "derail/supervisor/intercept/decode.h"

namespace derail {

// For a thread that is stopped at the call. Returns the address and the value of a word of its memory that
// has to be put back.
std::optional<std::pair<uint64_t, uint64_t>> shorten_write(pid_t thread, const RawCall& raw, uint64_t bytes);

}  // namespace derail
