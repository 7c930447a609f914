// The kind of storage that the checkpoints' folder stands for, and how it is mounted.
#pragma once

#include <string>

#include "derail/core/clock.h"

namespace derail {

struct StorageSettings {
  std::string kind = "local";  // The name of a StorageModel.
  int ranks_per_node = 1;
  Duration cache = std::chrono::seconds(2);

  // As the mount's flags have it.
  bool allows_overwrite = false;
  bool allows_delete = false;
  bool renames_folders = false;

  bool is_local() const { return kind == "local"; }
  int node_of(int rank) const { return rank / ranks_per_node; }
  bool operator==(const StorageSettings&) const = default;
};

}  // namespace derail
