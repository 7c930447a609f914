// Makes a job's folder look like its source.
#pragma once

#include <set>

#include "derail/supervisor/sandbox/earlier_copy.h"

namespace derail {

struct MirrorPlan {
  Path source;
  Path destination;
  Path link_base;  // Where links to the source's own files point: a view of it that can be read-only.
  std::set<Path> left_out;  // Relative to the source.
};

struct MirrorResult {
  bool has_links = false;
  bool over_budget = false;  // Small files were linked too.
  off_t copied_bytes = 0;
};

// Copies or clones what is small, and links what is large: big files, huge folders, Git's data and
// installed environments. Folders on the way to a path that is left out are always real ones.
MirrorResult mirror(const MirrorPlan& plan, EarlierCopy& earlier);

}  // namespace derail
