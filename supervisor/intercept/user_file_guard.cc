#include "derail/supervisor/intercept/user_file_guard.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "derail/core/paths.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace {

using Kind = RawCall::Kind;

constexpr size_t most_remembered = 10000;
constexpr size_t most_reported = 5;

std::vector<TrapRule> calls_that_change_files() {
  std::vector<TrapRule> rules = attribute_calls();
  for (const int number :
       {SYS_creat, SYS_openat2, SYS_truncate, SYS_rename, SYS_renameat, SYS_renameat2, SYS_link, SYS_linkat,
        SYS_symlink, SYS_symlinkat, SYS_unlink, SYS_unlinkat, SYS_rmdir, SYS_mkdir, SYS_mkdirat})
    rules.push_back({number});
  for (const auto& [number, flags] : {std::pair(SYS_open, 1U), std::pair(SYS_openat, 2U)}) {
    for (const uint64_t flag : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC})
      rules.push_back({number, flags, flag, flag});
  }
  return rules;
}

// Such a call reaches the open file, whatever is mounted over its path.
bool goes_through_descriptor(pid_t thread, const RawCall& raw) {
  return is_within(locate(thread, raw.path, false), "/proc");
}

}  // namespace

UserFileGuard::UserFileGuard(const Job& job, const Workspace& workspace, Recorder& recorder, bool may_append)
    : workspace_(workspace),
      recorder_(recorder),
      may_append_(may_append),
      filter_(calls_that_change_files()),
      open_places_{"/proc", "/sys"} {
  for (const std::string& path : job.writable) {
    std::error_code ignored;
    open_places_.push_back(normalized(std::filesystem::weakly_canonical(job.source / path, ignored)));
  }
}

bool UserFileGuard::is_outside(const Path& path) const {
  return !workspace_.owns(workspace_.uncovered(path));
}

bool UserFileGuard::belongs_to_user(const Path& path, bool changes_content) const {
  struct stat status {};
  if (lstat(path.c_str(), &status) < 0 || is_bytecode_cache(path.native()) ||
      std::any_of(open_places_.begin(), open_places_.end(),
                  [&](const Path& place) { return is_within(path, place); }))
    return false;
  if (made_.contains(path)) return false;
  // What an earlier run of the job has left as a lock holds nothing.
  struct stat folder {};
  const bool is_shared_lock = S_ISREG(status.st_mode) && status.st_size == 0 &&
                              stat(path.parent_path().c_str(), &folder) == 0 &&
                              (folder.st_mode & S_ISVTX) != 0;
  if (is_shared_lock || (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)))
    return false;
  // Runtimes have to remove the segments that dead processes left, and some try until they can.
  if (path.parent_path() == "/dev/shm" && !changes_content) return false;
  return (is_outside(path) || (changes_content && S_ISREG(status.st_mode) && status.st_nlink > 1)) &&
         was_created_before(path, workspace_.created());
}

void UserFileGuard::note_if_new(const Path& path) {
  if (!path.empty() && made_.size() < most_remembered && is_outside(path) && !is_present(path))
    made_.insert(path);
}

Path UserFileGuard::endangered_by(pid_t thread, const RawCall& raw) {
  const auto if_users = [&](const Path& path, bool changes_content) {
    std::error_code error;
    // A descriptor that was open before a file got its copy still leads to the original.
    const bool passes_copy = changes_content && covered_.contains(path) &&
                             !std::filesystem::equivalent(spelling_of(thread, raw.path), path, error);
    return passes_copy || belongs_to_user(path, changes_content) ? path : Path();
  };
  if (raw.fd >= 0) return {};  // It was looked at when it was opened.
  switch (raw.kind) {
    case Kind::open: {
      if ((raw.flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY || (raw.flags & O_PATH) != 0) return {};
      const Path path = locate(thread, raw.path, (raw.flags & O_NOFOLLOW) == 0);
      if ((raw.flags & O_CREAT) != 0) note_if_new(path);
      if (may_append_ && (raw.flags & (O_APPEND | O_TRUNC | O_ACCMODE)) == (O_APPEND | O_WRONLY) &&
          is_outside(path) && spelling_of(thread, raw.path) == path)
        return {};
      const bool is_exclusive = (raw.flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
      return is_exclusive || (raw.flags & (O_ACCMODE | O_TRUNC)) == O_RDONLY ? Path() : if_users(path, true);
    }
    case Kind::truncate:
      return if_users(locate(thread, raw.path, true), true);
    case Kind::chmod:
    case Kind::set_attributes:
    case Kind::set_times: {
      const bool follows = (raw.flags & AT_SYMLINK_NOFOLLOW) == 0 || goes_through_descriptor(thread, raw);
      const Path path = locate(thread, raw.path, follows);
      std::error_code error;
      // A new entry changes a folder's times too.
      if (raw.kind == Kind::set_times && std::filesystem::is_directory(path, error)) return {};
      return if_users(path, true);
    }
    case Kind::remove:
      return if_users(locate(thread, raw.path, false), false);
    case Kind::rename: {
      Path source = locate(thread, raw.path, false);
      const Path destination = locate(thread, raw.destination, false);
      note_if_new(destination);
      if (belongs_to_user(source, false)) return source;
      return is_present(source) && (raw.flags & RENAME_NOREPLACE) == 0 ? if_users(destination, false)
                                                                       : Path();
    }
    case Kind::link:
    case Kind::symlink:
    case Kind::mkdir:
      note_if_new(locate(thread, raw.kind == Kind::link ? raw.destination : raw.path, false));
      return {};
    default:
      return {};
  }
}

bool UserFileGuard::refuses(pid_t thread, Registers registers) {
  const std::optional<RawCall> raw = decode_call(thread, registers.system_call());
  const Path file = raw ? endangered_by(thread, *raw) : Path();
  if (!raw || file.empty()) return false;
  // The kernel refuses these by itself, and in the words that the job expects.
  const bool is_on_names = raw->kind == Kind::remove || raw->kind == Kind::rename;
  const bool is_on_attributes = raw->kind >= Kind::chmod && raw->kind <= Kind::set_times;
  if (!is_on_attributes && access((is_on_names ? file.parent_path() : file).c_str(), W_OK) < 0) return false;
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(file, error);
  if (is_folder && (raw->kind == Kind::open || raw->kind == Kind::truncate)) return false;
  const bool is_by_descriptor = goes_through_descriptor(thread, *raw);
  if (!is_on_names && !is_folder && !is_by_descriptor && !std::filesystem::is_symlink(file, error) &&
      is_outside(file) && workspace_.cover_with_copy(file)) {
    covered_.insert(file);
    return false;
  }
  // Libraries open their locks for writing, set their mode, and write nothing.
  if ((raw->kind == Kind::open || (is_on_attributes && is_by_descriptor)) &&
      std::filesystem::file_size(file, error) == 0)
    return false;
  registers.skip_call(-EROFS);
  registers.store(thread);
  if (refused_.size() < most_reported && refused_.insert(file).second) {
    recorder_.record(
        Limitation{.text = fmt::format("the job was kept from {} {}, which was there before it. Have it save "
                                       "elsewhere, or list that path under `writable`",
                                       is_on_names ? "removing or replacing" : "changing", file.native()),
                   .cause = Limitation::Cause::protected_file,
                   .path = file});
  }
  return true;
}

}  // namespace derail
