// Stand-ins for Slurm's commands, for a job whose `deployment` is Slurm. The program acts as one of them when
// it is called by that name. docs/deployments.md says what they do.
#pragma once

#include <optional>

namespace derail::cli {

// The exit code, or nothing if the program was called by another name.
std::optional<int> act_as_slurm_command(int argc, char** argv);

}  // namespace derail::cli
