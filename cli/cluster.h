// The flags that spread work over machines, --nodes and --shard, and the Slurm variables that they read.
#pragma once

#include "derail/scenarios/run/runner.h"

namespace derail::cli {

struct NodeOptions {
  int count = 0;
  std::string launcher;
  std::string shared_folder;
};

// Throws an InputError if the job cannot run in that way.
void place_on_nodes(Job& job, const NodeOptions& options);

// What has to be the same in all shards of a scenario. Its source may lie anywhere.
std::string shard_work_of(Scenario scenario);

// "2/5", or "auto" within a Slurm job array. Throws an InputError for anything else.
Shard parse_shard(const std::string& text);

}  // namespace derail::cli
