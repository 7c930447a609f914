#include "derail/inject/disk/torn_write.h"

#include <algorithm>

namespace derail {

std::optional<WriteCut> cut_write(std::span<const uint64_t> buffer_sizes, uint64_t bytes, uint64_t sector) {
  if (sector != 0) bytes = std::max(sector, bytes / sector * sector);
  for (size_t buffer = 0; buffer < buffer_sizes.size(); bytes -= buffer_sizes[buffer++]) {
    if (buffer_sizes[buffer] >= bytes) return WriteCut{buffer, bytes};
  }
  return std::nullopt;
}

}  // namespace derail
