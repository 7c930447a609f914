#include "derail/supervisor/intercept/torn_write.h"

#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "derail/inject/disk/torn_write.h"

namespace derail {
namespace {

// 0 unless the file is open with O_DIRECT.
uint64_t direct_sector_size(const DecodedCall& call) {
  struct statx status {};
  if ((descriptor_state(call.thread, call.fd).flags & O_DIRECT) == 0 ||
      statx(AT_FDCWD, descriptor_link(call.thread, call.fd).c_str(), 0, STATX_DIOALIGN, &status) < 0)
    return 0;
  return status.stx_dio_offset_align != 0 ? status.stx_dio_offset_align : status.stx_blksize;
}

std::vector<uint64_t> buffer_sizes(const DecodedCall& call) {
  if (!call.has_iovecs) return {call.length};
  std::vector<iovec> buffers(std::min<uint64_t>(call.length, IOV_MAX));
  if (!read_memory(call.thread, call.address, buffers.data(), buffers.size() * sizeof(iovec))) return {};
  std::vector<uint64_t> sizes;
  for (const iovec& buffer : buffers) sizes.push_back(buffer.iov_len);
  return sizes;
}

void store_arguments(pid_t thread, const SystemCall& raw) {
  if (std::optional<Registers> registers = Registers::of(thread)) {
    registers->set_arguments(raw);
    registers->store(thread);
  }
}

}  // namespace

TornWrite::TornWrite(const DecodedCall& call, uint64_t bytes) {
  if (call.length_argument < 0) return;
  const std::vector<uint64_t> sizes = buffer_sizes(call);
  const std::optional<WriteCut> cut = cut_write(sizes, bytes, direct_sector_size(call));
  if (!cut) return;
  if (call.has_iovecs) {
    patched_address_ = call.address + cut->buffer * sizeof(iovec) + offsetof(iovec, iov_len);
    old_length_ = sizes[cut->buffer];
    write_memory(call.thread, patched_address_, &cut->size, sizeof(cut->size));
  }
  SystemCall shortened = call.raw;
  shortened.arguments.at(call.length_argument) = call.has_iovecs ? cut->buffer + 1 : cut->size;
  store_arguments(call.thread, shortened);
}

void TornWrite::restore(const DecodedCall& call) const {
  store_arguments(call.thread, call.raw);
  if (patched_address_ != 0) write_memory(call.thread, patched_address_, &old_length_, sizeof(old_length_));
}

}  // namespace derail
