#include "derail/checkpoint/shard.h"

#include <fcntl.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {
namespace {

// Small enough to be in the cache still when it is written after being hashed.
constexpr size_t piece_bytes = size_t{1} << 20;
constexpr uint64_t writeback_bytes = uint64_t{16} << 20;

class Digester {
 public:
  Digester() { XXH3_64bits_reset(&state_); }
  void add(std::string_view piece) {
    XXH3_64bits_update(&state_, piece.data(), piece.size());
    bytes_ += piece.size();
  }
  uint64_t bytes() const { return bytes_; }
  Digest digest() const { return {bytes_, XXH3_64bits_digest(&state_)}; }

 private:
  XXH3_state_t state_{};
  uint64_t bytes_ = 0;
};

}  // namespace

Digest write_shard(const Path& path, const std::vector<TensorView>& tensors,
                   const std::function<void()>& after_header) {
  const ScopedFd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  Digester digester;
  uint64_t flushed = 0;
  write_safetensors(tensors, [&](std::string_view bytes) {
    const bool is_header = digester.bytes() == 0;
    for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
      const std::string_view piece = bytes.substr(done, piece_bytes);
      digester.add(piece);
      write_all(file.get(), piece, path.native());
      if (digester.bytes() - flushed < writeback_bytes) continue;
      // Only a head start for the disk. The fsync below is what counts, and reports any error.
      sync_file_range(file.get(), static_cast<off_t>(flushed), 0, SYNC_FILE_RANGE_WRITE);
      flushed = digester.bytes();
    }
    if (is_header) after_header();
  });
  checked(fsync(file.get()), "sync", path.native());
  return digester.digest();
}

Digest digest_of_file(const Path& path) {
  const ScopedFd file = open_file(path, O_RDONLY);
  Digester digester;
  std::string buffer(piece_bytes, '\0');
  while (const size_t count =
             read_at(file.get(), buffer, static_cast<off_t>(digester.bytes()), path.native())) {
    digester.add({buffer.data(), count});
  }
  return digester.digest();
}

uint64_t checksum_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace derail
