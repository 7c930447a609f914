#include "derail/supervisor/intercept/decode.h"

#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>

namespace derail {
namespace {

using Kind = RawCall::Kind;

constexpr uint64_t low_word = UINT32_MAX;

// These are newer than Debian 12's headers, and have one number on all processors.
constexpr int sys_fchmodat2 = 452;
constexpr int sys_setxattrat = 463;
constexpr int sys_removexattrat = 466;

struct AttributeCall {
  enum class Target { path, link, descriptor, path_below_descriptor };

  int number;
  Kind kind;
  Target target;
  int flags_argument = -1;
};

const std::vector<AttributeCall>& all_attribute_calls() {
  using enum AttributeCall::Target;
  static const std::vector<AttributeCall> calls = {
      {SYS_chmod, Kind::chmod, path},
      {SYS_fchmod, Kind::chmod, descriptor},
      {SYS_fchmodat, Kind::chmod, path_below_descriptor},
      {sys_fchmodat2, Kind::chmod, path_below_descriptor, 3},
      {SYS_chown, Kind::set_attributes, path},
      {SYS_lchown, Kind::set_attributes, link},
      {SYS_fchown, Kind::set_attributes, descriptor},
      {SYS_fchownat, Kind::set_attributes, path_below_descriptor, 4},
      {SYS_setxattr, Kind::set_attributes, path},
      {SYS_lsetxattr, Kind::set_attributes, link},
      {SYS_fsetxattr, Kind::set_attributes, descriptor},
      {sys_setxattrat, Kind::set_attributes, path_below_descriptor, 2},
      {SYS_removexattr, Kind::set_attributes, path},
      {SYS_lremovexattr, Kind::set_attributes, link},
      {SYS_fremovexattr, Kind::set_attributes, descriptor},
      {sys_removexattrat, Kind::set_attributes, path_below_descriptor, 2},
      {SYS_utime, Kind::set_times, path},
      {SYS_utimes, Kind::set_times, path},
      {SYS_futimesat, Kind::set_times, path_below_descriptor},
      {SYS_utimensat, Kind::set_times, path_below_descriptor, 3}};
  return calls;
}

std::optional<RawCall> decode_attribute_call(const SystemCall& call) {
  using enum AttributeCall::Target;
  const auto& calls = all_attribute_calls();
  const auto found = std::find_if(calls.begin(), calls.end(),
                                  [&](const AttributeCall& each) { return each.number == call.number; });
  if (found == calls.end()) return std::nullopt;
  const auto& given = call.arguments;
  RawCall raw{.kind = found->kind, .path = {AT_FDCWD, given[0]}};
  if (found->target == descriptor || found->target == path_below_descriptor)
    raw.path = {static_cast<int>(given[0]), found->target == descriptor ? 0 : given[1]};
  if (found->flags_argument >= 0) raw.flags = given[found->flags_argument];
  if (found->target == link) raw.flags = AT_SYMLINK_NOFOLLOW;
  return raw;
}

std::optional<uint64_t> word_at(pid_t thread, uint64_t address) {
  uint64_t value = 0;
  return address != 0 && read_memory(thread, address, &value, sizeof(value)) ? std::optional(value)
                                                                             : std::nullopt;
}

std::optional<RawCall> decode_data_call(pid_t thread, const SystemCall& call) {
  const auto& given = call.arguments;
  const auto write = [&](int fd, std::optional<uint64_t> offset, int length, bool has_buffers = false) {
    return RawCall{.kind = Kind::write,
                   .fd = static_cast<int>(given[fd]),
                   .flags = call.number == SYS_pwritev2 ? given[5] : 0,
                   .offset = offset == UINT64_MAX ? std::nullopt : offset,
                   .length = given[length],
                   .length_argument = length,
                   .has_buffers = has_buffers,
                   .may_block = call.number == SYS_splice};
  };
  const int fd = static_cast<int>(given[0]);
  switch (call.number) {
    case SYS_write:
    case SYS_writev:
      return write(0, std::nullopt, 2, call.number == SYS_writev);
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
      return write(0, given[3], 2, call.number != SYS_pwrite64);
    case SYS_sendfile:
      return write(0, std::nullopt, 3);
    case SYS_splice:
    case SYS_copy_file_range:
      return write(2, word_at(thread, given[3]), 4);
    case SYS_ftruncate:
      return RawCall{.kind = Kind::truncate, .fd = fd};
    case SYS_truncate:
      return RawCall{.kind = Kind::truncate, .path = {AT_FDCWD, given[0]}};
    case SYS_fallocate:
      return RawCall{
          .kind = Kind::reshape, .fd = fd, .flags = given[1], .offset = given[2], .length = given[3]};
    case SYS_ioctl:
      return RawCall{.kind = Kind::reshape, .fd = fd};
    case SYS_fsync:
    case SYS_fdatasync:
      return RawCall{.kind = Kind::sync, .fd = fd};
    case SYS_msync:
      return RawCall{.kind = Kind::sync_maps, .flags = given[2], .offset = given[0], .length = given[1]};
    case SYS_sync:
    case SYS_syncfs:
      return RawCall{.kind = Kind::sync_all, .fd = call.number == SYS_syncfs ? fd : -1};
    case SYS_mmap:
      return RawCall{.kind = Kind::map, .fd = static_cast<int>(given[4])};
    default:
      return std::nullopt;
  }
}

std::optional<RawCall> decode_name_call(pid_t thread, const SystemCall& call) {
  const auto& given = call.arguments;
  const auto plain = [&](int index) { return PathArgument{AT_FDCWD, given[index]}; };
  const auto based = [&](int index) {
    return PathArgument{static_cast<int>(given[index]), given[index + 1]};
  };
  switch (call.number) {
    case SYS_open:
      return RawCall{Kind::open, -1, plain(0), {}, given[1]};
    case SYS_creat:
      return RawCall{Kind::open, -1, plain(0), {}, O_WRONLY | O_CREAT | O_TRUNC};
    case SYS_openat:
      return RawCall{Kind::open, -1, based(0), {}, given[2]};
    case SYS_openat2: {
      open_how how{};
      read_memory(thread, given[2], &how, sizeof(how));
      return RawCall{
          Kind::open, -1, {based(0).base, given[1], (how.resolve & RESOLVE_IN_ROOT) != 0}, {}, how.flags};
    }
    case SYS_mknod:
    case SYS_mknodat: {
      const uint64_t type = given[call.number == SYS_mknod ? 1 : 2] & S_IFMT;
      if (type != 0 && type != S_IFREG) return std::nullopt;
      return RawCall{
          Kind::open, -1, call.number == SYS_mknod ? plain(0) : based(0), {}, O_CREAT | O_EXCL | O_NOFOLLOW};
    }
    case SYS_rename:
      return RawCall{Kind::rename, -1, plain(0), plain(1)};
    case SYS_renameat:
    case SYS_renameat2:
      return RawCall{Kind::rename, -1, based(0), based(2), call.number == SYS_renameat2 ? given[4] : 0};
    case SYS_link:
      return RawCall{Kind::link, -1, plain(0), plain(1)};
    case SYS_linkat:
      return RawCall{Kind::link, -1, based(0), based(2), given[4]};
    case SYS_symlink:
    case SYS_symlinkat:
      return RawCall{Kind::symlink, -1, call.number == SYS_symlink ? plain(1) : based(1)};
    case SYS_unlink:
    case SYS_rmdir:
      return RawCall{Kind::remove, -1, plain(0), {}, call.number == SYS_rmdir ? AT_REMOVEDIR : 0U};
    case SYS_unlinkat:
      return RawCall{Kind::remove, -1, based(0), {}, given[2]};
    case SYS_mkdir:
    case SYS_mkdirat:
      return RawCall{Kind::mkdir, -1, call.number == SYS_mkdir ? plain(0) : based(0)};
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<RawCall> decode_call(pid_t thread, const SystemCall& call) {
  const int fd = static_cast<int>(call.arguments[0]);
  switch (call.number) {
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
    case SYS_fcntl:
      return RawCall{Kind::duplicate, fd};
    case SYS_bind:
    case SYS_connect:
      return RawCall{.kind = call.number == SYS_bind ? Kind::bind : Kind::connect,
                     .fd = fd,
                     .path = {AT_FDCWD, call.arguments[1]},
                     .length = call.arguments[2]};
    case SYS_listen:
      return RawCall{Kind::listen, fd};
    case SYS_io_uring_setup:
    case SYS_io_setup:
      return RawCall{Kind::async_setup};
    default:
      if (const auto data_call = decode_data_call(thread, call)) return data_call;
      if (const auto name_call = decode_name_call(thread, call)) return name_call;
      return decode_attribute_call(call);
  }
}

std::vector<TrapRule> attribute_calls() {
  std::vector<TrapRule> rules;
  for (const AttributeCall& call : all_attribute_calls()) rules.push_back({call.number});
  return rules;
}

std::vector<TrapRule> trap_rules(bool with_reads, bool with_network) {
  std::vector<TrapRule> rules = {{SYS_seccomp},
                                 {SYS_fcntl, 1, low_word, F_DUPFD},
                                 {SYS_fcntl, 1, low_word, F_DUPFD_CLOEXEC},
                                 {SYS_ioctl, 1, low_word, FICLONE},
                                 {SYS_ioctl, 1, low_word, FICLONERANGE},
                                 {SYS_mmap, 3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED}};
  for (const int number :
       {SYS_creat,     SYS_openat2,  SYS_pwrite64,  SYS_pwritev,  SYS_pwritev2,        SYS_sendfile,
        SYS_splice,    SYS_truncate, SYS_ftruncate, SYS_fsync,    SYS_copy_file_range, SYS_fallocate,
        SYS_fdatasync, SYS_msync,    SYS_sync,      SYS_syncfs,   SYS_rename,          SYS_renameat,
        SYS_renameat2, SYS_link,     SYS_linkat,    SYS_symlink,  SYS_symlinkat,       SYS_unlink,
        SYS_rmdir,     SYS_unlinkat, SYS_mkdir,     SYS_mkdirat,  SYS_mknod,           SYS_mknodat,
        SYS_dup,       SYS_dup2,     SYS_dup3,      SYS_io_setup, SYS_io_uring_setup,  SYS_chmod,
        SYS_fchmod,    SYS_fchmodat, sys_fchmodat2})
    rules.push_back({number});
  for (const auto& [number, flags] : {std::pair(SYS_open, 1U), std::pair(SYS_openat, 2U)}) {
    if (with_reads) rules.push_back({number});
    for (const uint64_t flag : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC}) {
      if (!with_reads) rules.push_back({number, flags, flag, flag});
    }
  }
  if (with_network) rules.insert(rules.end(), {{SYS_bind}, {SYS_listen}, {SYS_connect}});
  return rules;
}

}  // namespace derail
