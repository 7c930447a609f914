// The variables by which each framework learns of its cluster. To add one, write its function in
// conventions.cc and name it in job.cc.
#pragma once

#include "derail/supervisor/job.h"

namespace derail {

struct ClusterLayout {
  std::vector<TaskInfo> tasks;  // By rank.
  std::vector<int> ports;       // Likewise.
  int master_port = 0;
  int64_t world_size = 0;  // Without the services, and tasks that were added later.
};

void apply_convention(Convention convention, const ClusterLayout& cluster, const TaskInfo& task,
                      Environment& environment);

}  // namespace derail
