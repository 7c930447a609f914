// Write protection where there are no mount namespaces.
//
// Landlock can only grant, so everything beside the protected paths is granted. The price: a job cannot add
// or remove entries directly in a folder that has a protected path somewhere below it.
#pragma once

#include <vector>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

// Whether the kernel has a Landlock that also stops truncation (Linux 6.2).
bool has_landlock();

// The paths must be canonical. `writable` may lie inside a protected one.
ScopedFd make_write_rules(const std::vector<Path>& protected_paths, const Path& writable);

// Binds the calling process and its descendants for good.
void enforce_write_rules(int rules);

}  // namespace derail
