// The Python files in hooks/, which are compiled into the program.
#pragma once

#include "derail/supervisor/job.h"

namespace derail {

enum class Hook { record, serve };

// Makes the folder. A Python that has it first on its path runs the hook as it starts.
void write_hook(Hook hook, const Path& folder);

void add_hook(const Path& folder, Environment& environment);
void remove_hook(const Path& folder, Environment& environment);

}  // namespace derail
