#include "derail/checkpoint/shard.h"

#include <fcntl.h>
#include <unistd.h>

#include <future>

#include "derail/checkpoint/checksum.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {
namespace {

constexpr size_t piece_bytes = size_t{1} << 20;
constexpr uint64_t writeback_bytes = uint64_t{16} << 20;
constexpr uint64_t worth_a_thread = uint64_t{4} << 20;

std::future<Digest> begin_digest(const std::vector<TensorView>& tensors) {
  uint64_t bytes = 0;
  for (const TensorView& tensor : tensors) bytes += tensor.bytes.size();
  const auto work = [&tensors] {
    Checksum checksum;
    write_safetensors(tensors, [&](std::string_view piece) { checksum.add(piece); });
    return Digest{checksum.bytes(), checksum.value()};
  };
  // With both, it is deferred if no thread can be had.
  return std::async(
      bytes < worth_a_thread ? std::launch::deferred : std::launch::async | std::launch::deferred, work);
}

}  // namespace

Digest write_shard(const Path& path, const std::vector<TensorView>& tensors,
                   const std::function<void()>& after_header) {
  const ScopedFd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  std::future<Digest> digest = begin_digest(tensors);
  uint64_t written = 0;
  uint64_t flushed = 0;
  write_safetensors(tensors, [&](std::string_view bytes) {
    const bool is_header = written == 0;
    for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
      const std::string_view piece = bytes.substr(done, piece_bytes);
      write_all(file.get(), piece, path.native());
      if ((written += piece.size()) - flushed < writeback_bytes) continue;
      // Only a head start for the disk. The fsync below is what counts, and reports any error.
      sync_file_range(file.get(), static_cast<off_t>(flushed), 0, SYNC_FILE_RANGE_WRITE);
      flushed = written;
    }
    if (is_header) after_header();
  });
  checked(fsync(file.get()), "sync", path.native());
  return digest.get();
}

Digest digest_of_file(const Path& path) {
  const ScopedFd file = open_file(path, O_RDONLY);
  Checksum checksum;
  std::string buffer(piece_bytes, '\0');
  while (const size_t count =
             read_at(file.get(), buffer, static_cast<off_t>(checksum.bytes()), path.native()))
    checksum.add({buffer.data(), count});
  return {checksum.bytes(), checksum.value()};
}

uint64_t checksum_of(std::string_view bytes) {
  Checksum checksum;
  checksum.add(bytes);
  return checksum.value();
}

}  // namespace derail
