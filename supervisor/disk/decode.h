// The system calls that touch files, in one form. It is the one list of them.
#pragma once

#include <fcntl.h>

#include <optional>
#include <vector>

#include "derail/core/files.h"
#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/registers.h"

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
    map,
    bind,
    listen,
    connect,
    async_setup,  // io_uring and its like, whose work cannot be seen.
  };
  struct Name {
    int base = AT_FDCWD;
    uint64_t address = 0;
  };

  Kind kind = Kind::open;
  int fd = -1;
  Name path;
  Name destination;
  uint64_t flags = 0;
  std::optional<uint64_t> offset;  // Of a write. Without it, the descriptor's own.
  uint64_t length = 0;
  int length_argument = -1;  // Where a write has its length, or its count of buffers.
  bool has_buffers = false;
  bool may_block = false;  // It takes its bytes from a pipe, whose writer must not be kept waiting meanwhile.
};

// Nothing if the call is none of these.
std::optional<RawCall> decode_call(pid_t thread, const SystemCall& call);

// All but write and writev, which are trapped for each descriptor.
std::vector<TrapRule> trap_rules(bool with_reads, bool with_network);

// A path that leads from here to where the name leads for the thread.
Path spelling_of(pid_t thread, RawCall::Name name);

// The path as the thread would find it, without links but for the last part unless `follow`. Empty if a
// folder on the way is missing.
Path locate(pid_t thread, RawCall::Name name, bool follow);

std::string read_text(pid_t thread, uint64_t address);
bool read_memory(pid_t thread, uint64_t address, void* out, size_t size);
bool write_memory(pid_t thread, uint64_t address, const void* bytes, size_t size);

// What a descriptor stands for, as a path that can be opened from here, and as the name that it has now.
Path descriptor_link(pid_t thread, int fd);
Path path_behind(const Path& link);

struct DescriptorState {
  uint64_t position = 0;
  uint64_t flags = 0;
};
DescriptorState descriptor_state(pid_t thread, int fd);

}  // namespace derail
