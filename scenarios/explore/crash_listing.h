// The entries of a crash state with a digest of each, also those that earlier attempts have left.
#pragma once

#include "derail/scenarios/engine/timeline.h"

namespace derail {

// In place of an entry's times, by which a job may pick the newest. The clock ticks with the job's
// operations, in all its attempts. 0 if it has made none on the entry, or if that is a folder with no other
// beside it.
struct LastChange {
  size_t of_content = 0;
  size_t of_any_kind = 0;         // A new name counts too.
  bool has_set_the_time = false;  // The change of content was a utimensat, perhaps to an earlier time.
};

struct ListedEntry {
  DiskNode::Kind kind = DiskNode::Kind::file;
  uint64_t digest = 0;  // Of a file's writes, or a link's target.
  uint32_t mode = 0;
  bool can_be_replaced = true;  // Emptying it is allowed, and changes no other name's content.
  LastChange last_change;
  uint64_t link_group = 0;  // If the file has several names, a digest of the first.
};

using CrashListing = std::map<std::string, ListedEntry>;  // By absolute path.

CrashListing list_crash_state(const Timeline& timeline, const Cut& cut);

// Equal for entries of the same names that were last changed in the same order.
uint64_t digest_of_order(std::vector<const CrashListing::value_type*> entries);

// How many saves the job has completed by then, in all its attempts.
int saves_before(const Timeline& timeline, const Cut& cut);

}  // namespace derail
