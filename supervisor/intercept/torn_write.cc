#include "derail/supervisor/intercept/torn_write.h"

#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

namespace derail {
namespace {

// With O_DIRECT the kernel takes only whole sectors, and at least one lands.
uint64_t possible_length(pid_t thread, int fd, uint64_t bytes) {
  struct statx status {};
  if ((descriptor_state(thread, fd).flags & O_DIRECT) == 0 ||
      statx(AT_FDCWD, descriptor_link(thread, fd).c_str(), 0, STATX_DIOALIGN, &status) < 0)
    return bytes;
  const uint64_t sector = status.stx_dio_offset_align != 0 ? status.stx_dio_offset_align : status.stx_blksize;
  return std::max(sector, bytes / sector * sector);
}

}  // namespace

std::optional<std::pair<uint64_t, uint64_t>> shorten_write(pid_t thread, const RawCall& raw, uint64_t bytes) {
  std::optional<Registers> registers = Registers::of(thread);
  if (!registers || raw.length_argument < 0) return std::nullopt;
  bytes = possible_length(thread, raw.fd, bytes);
  SystemCall call = registers->system_call();
  std::optional<std::pair<uint64_t, uint64_t>> patched;
  uint64_t& length = call.arguments.at(raw.length_argument);
  if (!raw.has_buffers) length = std::min(length, bytes);
  for (uint64_t index = 0; raw.has_buffers && index < std::min<uint64_t>(length, IOV_MAX); ++index) {
    const uint64_t address = call.arguments[1] + index * sizeof(iovec) + offsetof(iovec, iov_len);
    uint64_t size = 0;
    if (!read_memory(thread, address, &size, sizeof(size))) break;
    if (size >= bytes && write_memory(thread, address, &bytes, sizeof(bytes))) {
      patched = {address, size};
      length = index + 1;
    }
    bytes -= std::min(bytes, size);
  }
  registers->set_arguments(call);
  registers->store(thread);
  return patched;
}

}  // namespace derail
