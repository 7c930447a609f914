#include "derail/supervisor/intercept/decode.h"

#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

namespace derail {
namespace {

// These are newer than Debian 12's headers, and have one number on all processors.
constexpr int sys_fchmodat2 = 452;
constexpr int sys_setxattrat = 463;
constexpr int sys_removexattrat = 466;

// What an argument of a call is.
enum class Argument {
  unused,
  fd,
  base,  // The folder that `path` is relative to, or without a `path` the file itself.
  path,
  to_base,  // The same two for the destination.
  to_path,
  flags,
  how,        // Points to openat2's flags.
  node_mode,  // mknod's.
  address,
  iovecs,
  length,
  offset,
  offset_pointer,
};

struct KnownCall {
  int number;
  CallKind kind;
  unsigned trapped_for;
  std::array<Argument, 6> arguments{};
  uint64_t implied_flags = 0;
  TrapRule only_if{};  // Its number is not used. A call with several conditions has a row for each.
};

const std::vector<KnownCall>& known_calls() {
  using enum Argument;
  using enum CallKind;
  constexpr unsigned for_changes = for_guard | for_files | for_mounts | for_names;
  constexpr unsigned for_attributes = for_guard | for_mounts | for_names;
  constexpr unsigned for_lookups = for_mounts | for_names;
  constexpr unsigned for_looks = for_accesses | for_mounts;
  constexpr uint64_t creates_node = O_CREAT | O_EXCL | O_NOFOLLOW;
  const auto with_command = [](uint64_t command) { return TrapRule{0, 1, UINT32_MAX, command}; };
  static const std::vector<KnownCall> calls = {
      {SYS_open, open, for_changes | for_shared_memory | for_accesses | for_entropy, {path, flags}},
      {SYS_openat, open, for_changes | for_shared_memory | for_accesses | for_entropy, {base, path, flags}},
      {SYS_openat2, open, for_changes | for_accesses, {base, path, how}},
      {SYS_creat, open, for_changes | for_shared_memory, {path}, O_WRONLY | O_CREAT | O_TRUNC},
      {SYS_mknod, open, for_files, {path, node_mode}, creates_node},
      {SYS_mknodat, open, for_files, {base, path, node_mode}, creates_node},

      {SYS_write, write, 0, {fd, address, length}},
      {SYS_writev, write, 0, {fd, iovecs, length}},
      {SYS_pwrite64, write, for_files, {fd, address, length, offset}},
      {SYS_pwritev, write, for_files, {fd, iovecs, length, offset}},
      {SYS_pwritev2, write, for_files, {fd, iovecs, length, offset, unused, flags}},
      {SYS_sendfile, write, for_files, {fd, unused, unused, length}},
      {SYS_splice, write, for_files, {unused, unused, fd, offset_pointer, length}},
      {SYS_copy_file_range, write, for_files, {unused, unused, fd, offset_pointer, length}},
      {SYS_fallocate, reshape, for_files, {fd, flags, offset, length}},
      {SYS_ioctl, reshape, for_files, {fd}, 0, with_command(FICLONE)},
      {SYS_ioctl, reshape, for_files, {fd}, 0, with_command(FICLONERANGE)},
      {SYS_truncate, truncate, for_changes, {path}},
      {SYS_ftruncate, truncate, for_files, {fd}},
      {SYS_fsync, sync, for_files, {fd}},
      {SYS_fdatasync, sync, for_files, {fd}},
      {SYS_msync, sync_maps, for_files, {address, length, flags}},
      {SYS_sync, sync_all, for_files},
      {SYS_syncfs, sync_all, for_files, {fd}},

      {SYS_rename, rename, for_changes, {path, to_path}},
      {SYS_renameat, rename, for_changes, {base, path, to_base, to_path}},
      {SYS_renameat2, rename, for_changes, {base, path, to_base, to_path, flags}},
      {SYS_link, link, for_changes, {path, to_path}},
      {SYS_linkat, link, for_changes, {base, path, to_base, to_path, flags}},
      {SYS_symlink, symlink, for_changes, {unused, path}},
      {SYS_symlinkat, symlink, for_changes, {unused, base, path}},
      {SYS_unlink, remove, for_changes, {path}},
      {SYS_unlinkat, remove, for_changes, {base, path, flags}},
      {SYS_rmdir, remove, for_changes, {path}, AT_REMOVEDIR},
      {SYS_mkdir, mkdir, for_changes, {path}},
      {SYS_mkdirat, mkdir, for_changes, {base, path}},

      {SYS_chmod, chmod, for_changes, {path}},
      {SYS_fchmod, chmod, for_changes, {base}},
      {SYS_fchmodat, chmod, for_changes, {base, path}},
      {sys_fchmodat2, chmod, for_changes, {base, path, unused, flags}},
      {SYS_chown, set_attributes, for_attributes, {path}},
      {SYS_lchown, set_attributes, for_attributes, {path}, AT_SYMLINK_NOFOLLOW},
      {SYS_fchown, set_attributes, for_attributes, {base}},
      {SYS_fchownat, set_attributes, for_attributes, {base, path, unused, unused, flags}},
      {SYS_setxattr, set_attributes, for_attributes, {path}},
      {SYS_lsetxattr, set_attributes, for_attributes, {path}, AT_SYMLINK_NOFOLLOW},
      {SYS_fsetxattr, set_attributes, for_attributes, {base}},
      {sys_setxattrat, set_attributes, for_attributes, {base, path, flags}},
      {SYS_removexattr, set_attributes, for_attributes, {path}},
      {SYS_lremovexattr, set_attributes, for_attributes, {path}, AT_SYMLINK_NOFOLLOW},
      {SYS_fremovexattr, set_attributes, for_attributes, {base}},
      {sys_removexattrat, set_attributes, for_attributes, {base, path, flags}},
      {SYS_utime, set_times, for_changes, {path}},
      {SYS_utimes, set_times, for_changes, {path}},
      {SYS_futimesat, set_times, for_changes, {base, path}},
      {SYS_utimensat, set_times, for_changes, {base, path, unused, flags}},

      {SYS_dup, duplicate, for_files, {fd}},
      {SYS_dup2, duplicate, for_files, {fd}},
      {SYS_dup3, duplicate, for_files, {fd}},
      {SYS_fcntl, duplicate, for_files, {fd}, 0, with_command(F_DUPFD)},
      {SYS_fcntl, duplicate, for_files, {fd}, 0, with_command(F_DUPFD_CLOEXEC)},
      {SYS_mmap,
       map,
       for_files,
       {unused, unused, unused, unused, fd},
       0,
       {0, 3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED}},
      {SYS_bind, bind, for_sockets, {fd, address, length}},
      {SYS_connect, connect, for_sockets, {fd, address, length}},
      {SYS_listen, listen, for_sockets, {fd}},
      {SYS_io_setup, async_setup, for_files | for_accesses},
      {SYS_io_uring_setup, async_setup, for_files | for_accesses},
      {SYS_io_uring_enter, async_submit, for_accesses},

      {SYS_stat, look, for_looks, {path, address}},
      {SYS_lstat, look, for_looks, {path, address}, AT_SYMLINK_NOFOLLOW},
      {SYS_newfstatat, look, for_looks, {base, path, address, flags}},
      {SYS_statx, look, for_looks, {base, path, flags, unused, address}},
      {SYS_access, look, for_lookups, {path}},
      {SYS_faccessat, look, for_lookups, {base, path}},
      {SYS_faccessat2, look, for_lookups, {base, path, unused, flags}},
      {SYS_readlink, look, for_lookups, {path}, AT_SYMLINK_NOFOLLOW},
      {SYS_readlinkat, look, for_lookups, {base, path}, AT_SYMLINK_NOFOLLOW},
      {SYS_chdir, look, for_lookups, {path}},
      {SYS_statfs, look, for_lookups, {path}},
      {SYS_getxattr, look, for_lookups, {path}},
      {SYS_lgetxattr, look, for_lookups, {path}, AT_SYMLINK_NOFOLLOW},
      {SYS_listxattr, look, for_lookups, {path}},
      {SYS_llistxattr, look, for_lookups, {path}, AT_SYMLINK_NOFOLLOW},
      {SYS_getdents64, list, for_lookups, {fd, address, length}},
      {SYS_getdents, other, for_names, {fd}},
      {SYS_sendto, CallKind::send, 0, {fd}},
      {SYS_sendmsg, CallKind::send, 0, {fd}},
      {SYS_execve, look, for_accesses, {path}},
      {SYS_execveat, look, for_accesses, {base, path}},
      {SYS_shmget, make_segment, for_shared_memory},
      {SYS_getrandom, CallKind::random, for_entropy, {address, length}},
      {SYS_close, CallKind::close, for_closes, {fd}},
      {SYS_seccomp, other, for_files},  // WriteTraps has threads make this call, and must see it return.
  };
  return calls;
}

// -1 if the call has no such argument.
int position_of(Argument argument, const KnownCall& known) {
  const auto* const found = std::ranges::find(known.arguments, argument);
  return found != known.arguments.end() ? static_cast<int>(found - known.arguments.begin()) : -1;
}

}  // namespace

std::vector<TrapRule> trap_rules(unsigned watches, const std::vector<uint64_t>& open_flags) {
  std::vector<TrapRule> rules;
  for (const KnownCall& known : known_calls()) {
    if ((known.trapped_for & watches) == 0) continue;
    const int flags = position_of(Argument::flags, known);
    if (known.kind == CallKind::open && flags >= 0 && !open_flags.empty()) {
      for (const uint64_t flag : open_flags)
        rules.push_back({known.number, static_cast<unsigned>(flags), flag, flag});
    } else {
      rules.emplace_back(known.only_if).number = known.number;
    }
  }
  return rules;
}

DecodedCall decode_call(pid_t thread, const SystemCall& raw) {
  using enum Argument;
  DecodedCall call{.thread = thread, .raw = raw};
  const auto known =
      std::ranges::find_if(known_calls(), [&](const KnownCall& each) { return each.number == raw.number; });
  if (known == known_calls().end()) return call;
  const auto given = [&](Argument argument, uint64_t otherwise = 0) {
    const int position = position_of(argument, *known);
    return position >= 0 ? raw.arguments[position] : otherwise;
  };
  if (const uint64_t type = given(node_mode) & S_IFMT; type != 0 && type != S_IFREG) {
    if (type == S_IFIFO) call.kind = CallKind::make_pipe;
    return call;
  }

  // Only rare calls have these pointers. The kernel moves an offset on, so that cannot be read later.
  open_how options{};
  if (given(how) != 0) read_memory(thread, given(how), &options, sizeof(options));
  uint64_t start = given(offset, UINT64_MAX);
  if (given(offset_pointer) != 0) read_memory(thread, given(offset_pointer), &start, sizeof(start));

  call.kind = known->kind;
  call.trapped_for = known->trapped_for;
  call.fd = static_cast<int>(given(fd, -1));
  call.path = {thread, static_cast<int>(given(base, AT_FDCWD)), given(path),
               (options.resolve & RESOLVE_IN_ROOT) != 0};
  call.path_argument = position_of(path, *known);
  call.destination = {thread, static_cast<int>(given(to_base, AT_FDCWD)), given(to_path)};
  call.destination_argument = position_of(to_path, *known);
  call.flags = given(flags) | known->implied_flags | options.flags;
  call.address = given(address, given(iovecs));
  if (start != UINT64_MAX) call.offset = start;
  call.length = given(length);
  if (call.kind == CallKind::write) call.length_argument = position_of(length, *known);
  call.has_iovecs = position_of(iovecs, *known) >= 0;
  call.may_block = raw.number == SYS_splice;
  return call;
}

void DecodedCall::return_with(int64_t result) const {
  if (std::optional<Registers> registers = Registers::of(thread)) {
    if (original) registers->set_arguments(*original);
    registers->skip_call(result);
    registers->store(thread);
  }
}

void DecodedCall::start_again() const {
  if (std::optional<Registers> registers = Registers::of(thread)) {
    registers->repeat_call(original.value_or(raw));
    registers->store(thread);
  }
}

}  // namespace derail
