// The entries of a crash state with a digest of each, also those that earlier attempts have left.
#pragma once

#include "derail/scenarios/engine/timeline.h"

namespace derail {

struct ListedEntry {
  DiskNode::Kind kind = DiskNode::Kind::file;
  uint64_t digest = 0;  // Of a file's writes, or a link's target.
  uint32_t mode = 0;
  bool can_be_replaced = true;  // Emptying it is allowed, and changes no other name's content.
  // In place of its times, by which a job may pick the newest: how many saves had begun when it was last
  // changed, plus how many had ended. 0 for a folder that has no other beside it.
  int changed_in = 0;
};

using CrashListing = std::map<std::string, ListedEntry>;  // By absolute path.

CrashListing list_crash_state(const Timeline& timeline, const Cut& cut);

// How many saves the job has completed by then, in all its attempts.
int saves_before(const Timeline& timeline, const Cut& cut);

}  // namespace derail
