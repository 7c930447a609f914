// `derail agent`, which the launcher starts on each node (docs/scenarios.md).
#pragma once

#include "derail/core/files.h"

namespace derail {

// Joins the run whose credentials lie in the folder, and returns once that run is over or out of reach. None
// of its tasks is left by then.
void serve_as_agent(const Path& credentials);

}  // namespace derail
