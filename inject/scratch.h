// Telling a job's checkpoints from what else it keeps beside them.
#pragma once

#include "derail/core/files.h"

namespace derail {

// Whether the name says that the file is unfinished, or is a log. `file` is relative to the checkpoints.
bool is_scratch(const Path& file);
bool is_log(const Path& file);

// Python writes its compiled modules whenever it likes, and also beside the installed ones.
bool is_bytecode_cache(std::string_view path);

}  // namespace derail
