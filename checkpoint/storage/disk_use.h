// How much room a journalled run has needed.
#pragma once

#include "derail/checkpoint/storage/journal.h"

namespace derail {

struct DiskUse {
  uint64_t written = 0;
  uint64_t peak = 0;  // The most that its files have held at once.
};

DiskUse disk_use_of(const Journal& journal);

}  // namespace derail
