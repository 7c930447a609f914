// The system calls that derail watches. One table in decode.cc gives both the seccomp rules that stop them
// and the form in which the watches see them, so no watch needs to know where a call has its arguments.
#pragma once

#include <optional>
#include <vector>

#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/registers.h"
#include "derail/supervisor/process/tracee.h"

namespace derail {

// Bit flags for the watches that ask for a system call to be trapped. A watch is also shown the calls that
// are trapped for the others.
enum TrappedFor : unsigned {
  for_shared_memory = 1,
  for_guard = 2,
  for_files = 4,
  for_accesses = 8,
  for_sockets = 16,
  for_entropy = 32,
  for_closes = 64,
  for_mounts = 128,
  for_names = 256,  // All that tell whether an entry is there.
};

// With `open_flags`, open and openat stop only if they have one of those. write, writev and the sends are
// never among the rules: see write_traps.h.
std::vector<TrapRule> trap_rules(unsigned watches, const std::vector<uint64_t>& open_flags = {});

inline const std::vector<uint64_t> flags_that_change_files = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};

// Code compares these by their order.
enum class CallKind {
  // These work on a file's content.
  open,
  write,
  reshape,  // Changes its size or content in some other way, as fallocate does.
  truncate,
  sync,
  sync_maps,
  sync_all,
  // These change a folder.
  rename,
  link,
  symlink,
  remove,
  mkdir,
  // These change attributes. A file descriptor that one takes is the base of an empty `path`.
  chmod,
  set_attributes,  // The owner, or extended attributes.
  set_times,
  // These change no file.
  duplicate,
  map,
  bind,
  listen,
  connect,
  async_setup,  // io_uring and its like, whose work cannot be seen.
  // And these have nothing to do with the journal.
  look,          // stat, access, readlink, chdir and exec.
  list,          // getdents.
  send,          // On a socket.
  make_segment,  // Of System V shared memory.
  make_pipe,     // A named one.
  random,        // getrandom.
  async_submit,  // io_uring_enter.
  close,
  other,
};

// A call at which a thread has stopped. Its paths are read from that thread only if someone asks for them.
struct DecodedCall {
  pid_t thread = 0;
  CallKind kind = CallKind::other;
  int fd = -1;
  SystemCall raw;
  unsigned trapped_for = 0;
  TraceePath path;
  int path_argument = -1;
  TraceePath destination;
  int destination_argument = -1;
  uint64_t flags = 0;              // With those that the call implies, such as O_TRUNC for creat.
  uint64_t address = 0;            // Of a write's bytes or iovecs, of a socket address, a map or a result.
  std::optional<uint64_t> offset;  // In the file. Without it, a write goes to the file descriptor's own.
  uint64_t length = 0;
  int length_argument = -1;  // Where a write has its length, or its count of iovecs.
  bool has_iovecs = false;
  bool may_block = false;  // It takes its bytes from a pipe, whose writer must not be kept waiting meanwhile.
  std::optional<SystemCall>
      original;  // If derail has put this call in its place. The thread has to get that back.

  bool is_plain_read() const {
    return kind == CallKind::open && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
  }
  bool is_on_content() const { return kind <= CallKind::sync_all; }
  bool is_on_names() const { return kind >= CallKind::rename && kind <= CallKind::mkdir; }
  bool is_on_attributes() const { return kind >= CallKind::chmod && kind <= CallKind::set_times; }

  // The thread skips the call, which returns this errno.
  void fail_with(int error) const { return_with(-error); }
  void return_with(int64_t result) const;
  // The thread goes back to just before the call, where it takes any signal first.
  void start_again() const;
};

DecodedCall decode_call(pid_t thread, const SystemCall& raw);

}  // namespace derail
