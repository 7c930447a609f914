// Puts a state of a journal onto the real disk, and checks a real disk against one.
#pragma once

#include "derail/checkpoint/storage/disk_state.h"

namespace derail {

// The disk must be in the state `from`. Entries that the journal does not know are left alone.
void rebuild(const Journal& journal, const DiskState& from, const DiskState& to);

// A piece of a file's content, which is short where the file ends.
std::string content_of(const Journal& journal, const DiskState::Node& file, uint64_t offset, size_t size);

// The first entry at or below `places` that is not as the state says.
std::optional<Path> first_unexplained(const Journal& journal, const DiskState& state,
                                      const std::vector<Path>& places);

}  // namespace derail
