// The system calls that touch files, in one form. It is the one list of them.
#pragma once

#include <optional>
#include <vector>

#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/registers.h"
#include "derail/supervisor/process/tracee.h"

namespace derail {

struct RawCall {
  enum class Kind {
    open,
    write,
    reshape,  // Changes a file's size or content in some other way, as fallocate does.
    truncate,
    sync,
    sync_maps,
    sync_all,
    rename,
    link,
    symlink,
    remove,
    mkdir,
    // These and the following change no file, and are of interest for their result.
    duplicate,
    chmod,
    set_attributes,  // The owner, or extended attributes.
    set_times,
    map,
    bind,
    listen,
    connect,
    async_setup,  // io_uring and its like, whose work cannot be seen.
  };

  Kind kind = Kind::open;
  int fd = -1;
  PathArgument path;
  PathArgument destination;
  uint64_t flags = 0;
  std::optional<uint64_t> offset;  // Of a write. Without it, the descriptor's own.
  uint64_t length = 0;
  int length_argument = -1;  // Where a write has its length, or its count of buffers.
  bool has_buffers = false;
  bool may_block = false;  // It takes its bytes from a pipe, whose writer must not be kept waiting meanwhile.
};

// The calls of the kinds `chmod`, `set_attributes` and `set_times`. A descriptor that one takes is given as
// an empty path below it, and `flags` has AT_SYMLINK_NOFOLLOW if it stops at a link.
std::vector<TrapRule> attribute_calls();

// Nothing if the call is none of these.
std::optional<RawCall> decode_call(pid_t thread, const SystemCall& call);

// All but write and writev, which are trapped for each descriptor.
std::vector<TrapRule> trap_rules(bool with_reads, bool with_network);

}  // namespace derail
