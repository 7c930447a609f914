// One rank's file of a checkpoint, and the digest that proves it whole.
#pragma once

#include <cstdint>
#include <functional>

#include "derail/checkpoint/safetensors.h"
#include "derail/core/files.h"

namespace derail {

struct Digest {
  uint64_t bytes = 0;
  uint64_t checksum = 0;  // XXH3, 64 bits, of the whole file.

  bool operator==(const Digest&) const = default;
};

// Writes and syncs. `after_header` is called while the file is incomplete.
Digest write_shard(const Path& path, const std::vector<TensorView>& tensors,
                   const std::function<void()>& after_header);

Digest digest_of_file(const Path& path);
uint64_t checksum_of(std::string_view bytes);

}  // namespace derail
