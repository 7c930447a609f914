// Where a write is cut so that only its first bytes land, for a `file` trigger with `bytes`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace derail {

// The write ends with the first `size` bytes of this buffer.
struct WriteCut {
  size_t buffer = 0;
  uint64_t size = 0;
};

// `sector` is 0 unless the file is open with O_DIRECT: then the kernel takes only whole sectors, and at least
// one lands. Nothing if the write is shorter anyway.
std::optional<WriteCut> cut_write(std::span<const uint64_t> buffer_sizes, uint64_t bytes, uint64_t sector);

}  // namespace derail
