// What a batch script finds when derail plays Slurm. The commands themselves are in cli/slurm_commands.cc.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

inline constexpr const char* slurm_job_id = "4242";
// The task's batch script and its arguments, a word on each line.
inline constexpr const char* slurm_command_variable = "DERAIL_SLURM_BATCH_COMMAND";

// The options of sbatch or srun by their long names, and the words after them. Throws an InputError.
struct SlurmOptions {
  SlurmOptions(const Command& words, bool is_for_srun);

  std::optional<std::string> find(const std::string& name) const;  // The last that is given.

  std::vector<std::pair<std::string, std::string>> all;
  Command rest;
};

// The commands that derail stands in for, so that the job reaches no real cluster.
const std::vector<std::string>& slurm_commands();

// Makes those commands under `root`, and replaces the variables of any real job with this one's.
void enter_slurm_job(const Path& root, const Path& folder, Environment& environment);

// Once the user's own PATH has been set.
void put_slurm_commands_first(Environment& environment);

// Slurm runs a script by an absolute path, so `sbatch $0` works from any folder.
void note_batch_script(const Path& folder, Command& command, Environment& environment);

}  // namespace derail
