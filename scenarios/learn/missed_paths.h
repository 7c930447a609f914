// Files that a job fails to find because they lie above its source, which alone is copied.
#pragma once

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

// What to do, if the run's last lines name a path that leads to a file from `source` and not from its `copy`.
// Otherwise it is empty.
std::string advice_on_missed_path(const History& run, const Path& source, const Path& copy);

}  // namespace derail
