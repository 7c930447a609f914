// Finding out before anything starts that a command's program does not exist.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

// Throws an InputError. Of a shell script only the first word is checked, and only if it is plainly a
// program.
void check_program(const Command& command, const Job& job, const Role& role);

// A name for the job that it runs: "train" for `python train.py`.
std::string name_after(const Command& command);

}  // namespace derail
