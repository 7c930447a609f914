// What a job's Python processes had in their variables as they began their saves. The other side is
// derail_state/memory.py.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "derail/core/files.h"

namespace derail {

using VariableId = uint64_t;  // The digest of its name.

struct MemoryDigests {
  using Variables = std::map<VariableId, uint64_t>;
  std::map<std::string, std::map<int64_t, Variables>> by_process;  // And then by the place of the save.
};

// Those that are there by now.
MemoryDigests read_memory_digests(const Path& folder);
size_t count_memory_digests(const Path& folder);

// A job may change its checkpoints' folder at every step, and use up its digests before its first save. Drops
// a process's digests up to `place` if it has later ones, and returns how many processes have.
size_t prefer_digests_after(int64_t place, MemoryDigests& digests);

// Of each process, at the last save at which both runs have digests.
struct MemoryComparison {
  size_t processes = 0;
  std::set<VariableId> differing;  // Or that only one has.
};

MemoryComparison compare_memory(const MemoryDigests& first, const MemoryDigests& second);

}  // namespace derail
