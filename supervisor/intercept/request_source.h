// Finds the line of a Python job that has made a request to a bucket.
#pragma once

#include "derail/supervisor/stack/python_frames.h"

namespace derail {

// "save at train.py:41", several of those with "or" between them, or nothing. `sender` is a thread pointer.
std::string source_of_request(PythonFrames& reader, pid_t process, uint64_t sender);

}  // namespace derail
