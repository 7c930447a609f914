// Files that look like a second series of checkpoints, which the first resume had no reason to read.
#pragma once

#include "derail/scenarios/learn/observation.h"

namespace derail {

// A file that is as large as the checkpoint that was read, and is written again and again while that is not.
// A resume from there has to read it, or else the job may lose what it holds. Empty if there is none.
struct UnreadSave {
  std::string file;
  size_t operations = 0;  // Of the journal, by when it has been written.
};

UnreadSave find_unread_save(const Observation& first, const std::set<std::string>& restored_files);

}  // namespace derail
