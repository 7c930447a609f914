// The Python files in hooks/ and derail_state/, which are compiled into the program.
#pragma once

#include <set>

#include "derail/supervisor/job/job.h"

namespace derail {

enum class Hook { record, serve };

// Makes the folder. A Python that has it first on its path runs the hook as it starts.
// `changing` are the paths at which one crash state differs from another.
void write_hook(Hook hook, const Path& folder, const std::set<Path>& changing);

// The same for the state watcher, in derail_state/. It is left as it is if it is there already.
void install_state_watcher(const Path& folder);

void add_hook(const Path& folder, Environment& environment);
void remove_hook(const Path& folder, Environment& environment);

}  // namespace derail
