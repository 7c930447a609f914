// What the scheduler's variables say, for the flags that spread work over machines.
#pragma once

#include "derail/scenarios/engine/runner.h"

namespace derail::cli {

struct NodeOptions {
  int count = 0;
  std::string launcher;
  std::string shared_folder;
};

// Throws an InputError if the job cannot run in that way.
void spread(Job& job, const NodeOptions& options);

// What has to be the same in all shards of a scenario. Its source may lie anywhere.
std::string work_of(Scenario scenario);

// "2/5", or "auto" within a Slurm job array. Throws an InputError for anything else.
Shard parse_shard(const std::string& text);

}  // namespace derail::cli
