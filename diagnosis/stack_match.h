// Matching the frames that a user names against a stack.
#pragma once

#include <string>
#include <vector>

#include "derail/core/stack.h"

namespace derail {

// That of the thread that crashed, or else of the main one. Empty if there is none.
const std::vector<Frame>& first_stack(const ProcessStacks& process);

// Whether the named functions occur in this order, with any others between them. A name may leave out
// namespaces, classes, template arguments and parameters: "step" matches "model::Net<float>::step(int)".
bool stack_matches(const std::vector<Frame>& frames, const std::vector<std::string>& names);

// The innermost frame that is more than the C library's or derail's own way of dying or waiting.
const Frame* first_relevant_frame(const std::vector<Frame>& frames);

// The same for a system call, which lies below the C library also in a static program.
const Frame* source_frame(const std::vector<Frame>& frames);

// The innermost frame of the installed Python package that the job's own line has called, if any.
const Frame* library_frame(const std::vector<Frame>& frames);

// "train_step at train.c:16".
std::string describe_briefly(const Frame& frame);

// For a Python frame: whether it is neither of the standard library nor of an installed package.
bool is_of_the_job(const Frame& frame);

// The folder of the installed Python package that the frame is in, or nothing.
std::string package_of(const Frame& frame);

}  // namespace derail
