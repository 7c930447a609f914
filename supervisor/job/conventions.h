// The variables by which each framework learns of its cluster. To add one, write its function in
// conventions.cc and name it in job.cc.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

// Where the tasks are, by rank. What is empty is this machine's loopback, or is still to be chosen.
struct Placement {
  std::vector<std::string> hosts;
  std::vector<std::string> nodes;
  std::string interface;
  std::vector<int> ports;
  int master_port = 0;
};

struct ClusterLayout {
  std::vector<TaskInfo> tasks;  // By rank.
  std::vector<int> ports;       // Likewise.
  int master_port = 0;
  int64_t world_size = 0;          // Without the services, and tasks that were added later.
  std::vector<std::string> hosts;  // As in Placement.
  std::vector<std::string> nodes;

  bool has_separate_gpus = false;  // Each task sees only its own, as if it had a node to itself.

  std::string host_of(int rank) const;
  std::string address_of(int rank) const;
};

void apply_convention(Convention convention, const ClusterLayout& cluster, const TaskInfo& task,
                      Environment& environment);

}  // namespace derail
