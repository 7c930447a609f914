#include "derail/supervisor/intercept/async_calls.h"

#include <sys/syscall.h>

#include <array>

#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

// From linux/io_uring.h, which the oldest supported systems lack.
constexpr uint32_t setup_no_sqarray = 1U << 16;
constexpr uint64_t offset_of_submissions = 0x10000000;
constexpr size_t submission_bytes = 64;  // The first is the opcode.
constexpr uint8_t op_nop = 0;
constexpr uint8_t op_epoll_ctl = 29;

// With other flags a kernel thread may take the submissions, or they may lie in ordinary memory.
bool is_a_plain_ring(const DecodedCall& setup) {
  std::array<uint32_t, 3> parameters{};  // Two sizes, and the flags.
  return read_memory(setup.thread, setup.raw.arguments[1], parameters.data(), sizeof(parameters)) &&
         (parameters[2] & ~setup_no_sqarray) == 0;
}

// It goes by every slot of every ring, whether that is pending or not.
bool submits_only_to_epoll(pid_t thread) {
  bool has_a_ring = false;
  for (const proc::Mapping& mapping : proc::mappings(thread)) {
    if (mapping.name != "anon_inode:[io_uring]" || mapping.offset != offset_of_submissions) continue;
    has_a_ring = true;
    std::vector<uint8_t> slots(mapping.end - mapping.start);
    if (!read_memory(thread, mapping.start, slots.data(), slots.size())) return false;
    for (size_t slot = 0; slot < slots.size(); slot += submission_bytes) {
      if (slots[slot] != op_nop && slots[slot] != op_epoll_ctl) return false;
    }
  }
  return has_a_ring;
}

}  // namespace

bool may_reach_files_unseen(const DecodedCall& call) {
  if (call.kind == CallKind::async_submit) return !submits_only_to_epoll(call.thread);
  return call.kind == CallKind::async_setup &&
         (call.raw.number != SYS_io_uring_setup || !is_a_plain_ring(call));
}

}  // namespace derail
