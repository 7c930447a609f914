// The files outside its folder that a job has read while derail learned it: programs, libraries and data.
#pragma once

#include <set>

#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class InputFiles {
 public:
  explicit InputFiles(const Workspace& workspace) : workspace_(workspace) {}

  void note(const Path& opened);

  // Adds them to the list in the workspace, which has those of all such runs.
  void add_to_list() const;

  // Of the name, size and time of each file in that list.
  static uint64_t digest_of_list(const Workspace& workspace);

 private:
  const Workspace& workspace_;
  std::set<Path> paths_;
  std::string records_;  // Each ends in NUL.
};

}  // namespace derail
