// What is done to the files of node-local disks (core/storage_paths.h) while no task runs.
#pragma once

#include <set>

#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

// As FaultContext::move_disks.
void move_node_files(const Job& job, const Workspace& workspace,
                     const std::function<std::optional<int>(int node, int nodes)>& destination);

// Copies the files of all nodes to their own paths, where they can be compared. The newest of each name wins.
// Returns those that are not the same on all nodes that have them.
std::set<Path> gather_node_files(const Workspace& workspace);

}  // namespace derail
