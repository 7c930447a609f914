#include "derail/supervisor/intercept/user_file_guard.h"

#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/paths.h"
#include "derail/inject/scratch.h"
#include "derail/supervisor/sandbox/shared_memory.h"

namespace derail {
namespace {

constexpr size_t most_made_files = 10000;
constexpr size_t most_reported_refusals = 5;

// Such a call reaches the open file, whatever is mounted over its path.
bool goes_through_descriptor(const DecodedCall& call) {
  return is_within(call.path.resolved(false), "/proc");
}

}  // namespace

UserFileGuard::UserFileGuard(const Job& job, const Workspace& workspace, Recorder& recorder, bool may_append)
    : workspace_(workspace),
      recorder_(recorder),
      may_append_(may_append),
      filter_(trap_rules(for_guard, flags_that_change_files)),
      writable_{"/proc", "/sys"} {
  for (const std::string& path : job.writable) {
    std::error_code ignored;
    writable_.push_back(normalized(std::filesystem::weakly_canonical(job.source / path, ignored)));
  }
}

bool UserFileGuard::is_outside(const Path& path) const {
  return !workspace_.owns(workspace_.path_in_copy(path));
}

bool UserFileGuard::belongs_to_user(const Path& path, bool changes_content) const {
  struct stat status {};
  if (lstat(path.c_str(), &status) < 0 || is_bytecode_cache(path.native()) ||
      std::ranges::any_of(writable_, [&](const Path& place) { return is_within(path, place); }))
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
  if (path.parent_path() == shared_memory_folder && !changes_content) return false;
  return (is_outside(path) || (changes_content && S_ISREG(status.st_mode) && status.st_nlink > 1)) &&
         was_created_before(path, workspace_.created());
}

void UserFileGuard::note_if_new(const Path& path) {
  if (!path.empty() && made_.size() < most_made_files && is_outside(path) && !is_present(path) &&
      !is_bytecode_cache(path.native()))
    made_.insert(path);
}

Path UserFileGuard::users_file_changed_by(const DecodedCall& call) {
  const auto if_users = [&](const Path& path, bool changes_content) {
    std::error_code error;
    // A file descriptor that was open before a file got its copy still leads to the original.
    const bool bypasses_copy = changes_content && covered_.contains(path) &&
                               !std::filesystem::equivalent(call.path.spelling(), path, error);
    return bypasses_copy || belongs_to_user(path, changes_content) ? path : Path();
  };
  if (call.fd >= 0) return {};  // It was looked at when it was opened.
  switch (call.kind) {
    case CallKind::open: {
      if (call.is_plain_read() || (call.flags & O_PATH) != 0) return {};
      const Path& path = call.path.resolved((call.flags & O_NOFOLLOW) == 0);
      if ((call.flags & O_CREAT) != 0) note_if_new(path);
      if (may_append_ && (call.flags & (O_APPEND | O_TRUNC | O_ACCMODE)) == (O_APPEND | O_WRONLY) &&
          is_outside(path) && call.path.spelling() == path)
        return {};
      const bool is_exclusive = (call.flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
      return is_exclusive || (call.flags & (O_ACCMODE | O_TRUNC)) == O_RDONLY ? Path() : if_users(path, true);
    }
    case CallKind::truncate:
      return if_users(call.path.resolved(true), true);
    case CallKind::chmod:
    case CallKind::set_attributes:
    case CallKind::set_times: {
      const bool follows = (call.flags & AT_SYMLINK_NOFOLLOW) == 0 || goes_through_descriptor(call);
      const Path& path = call.path.resolved(follows);
      std::error_code error;
      // A new entry changes a folder's times too.
      if (call.kind == CallKind::set_times && std::filesystem::is_directory(path, error)) return {};
      return if_users(path, true);
    }
    case CallKind::remove:
      return if_users(call.path.resolved(false), false);
    case CallKind::rename: {
      const Path& source = call.path.resolved(false);
      const Path& destination = call.destination.resolved(false);
      note_if_new(destination);
      if (belongs_to_user(source, false)) return source;
      return is_present(source) && (call.flags & RENAME_NOREPLACE) == 0 ? if_users(destination, false)
                                                                        : Path();
    }
    case CallKind::link:
    case CallKind::symlink:
    case CallKind::mkdir:
      note_if_new((call.kind == CallKind::link ? call.destination : call.path).resolved(false));
      return {};
    default:
      return {};
  }
}

bool UserFileGuard::refuses(const DecodedCall& call) {
  const Path file = users_file_changed_by(call);
  // No mount point can be removed. LLVM's OpenMP opens a dead process's segment, and then tries that for
  // ever.
  if (call.kind == CallKind::remove) {
    const Path& entry = call.path.resolved(false);
    if (entry.parent_path() == shared_memory_folder && covered_.erase(entry) > 0)
      umount2(entry.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  }
  if (file.empty()) return false;
  // The kernel refuses these by itself, and in the words that the job expects.
  if (!call.is_on_attributes() && access((call.is_on_names() ? file.parent_path() : file).c_str(), W_OK) < 0)
    return false;
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(file, error);
  if (is_folder && (call.kind == CallKind::open || call.kind == CallKind::truncate)) return false;
  const bool is_by_descriptor = goes_through_descriptor(call);
  if (!call.is_on_names() && !is_folder && !is_by_descriptor && !std::filesystem::is_symlink(file, error) &&
      is_outside(file) && workspace_.cover_with_copy(file)) {
    covered_.insert(file);
    return false;
  }
  // Libraries open their locks for writing, set their mode, and write nothing.
  if ((call.kind == CallKind::open || (call.is_on_attributes() && is_by_descriptor)) &&
      std::filesystem::file_size(file, error) == 0)
    return false;
  call.fail_with(EROFS);
  if (refused_.size() < most_reported_refusals && refused_.insert(file).second) {
    recorder_.record(Limitation{
        .text = fmt::format("the job was kept from {} {}, which was there before it. Have it save "
                            "elsewhere, or list that path under `writable`",
                            call.is_on_names() ? "removing or replacing" : "changing", file.native()),
        .cause = Limitation::Cause::protected_file,
        .path = file});
  }
  return true;
}

}  // namespace derail
