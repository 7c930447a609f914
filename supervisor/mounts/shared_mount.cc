// An answer that goes into a cache is also the one that the thread gets. Were its call made for real, another
// node could get in between, and the job would see a file come and go again.
#include "derail/supervisor/mounts/shared_mount.h"

#include <algorithm>

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr const char* remembers_misses = "a node remembers for a while that a name was absent";
constexpr const char* remembers_attributes = "a node remembers a file's attributes for a while";
constexpr const char* remembers_listings = "a node remembers a folder's listing for a while";
constexpr const char* publishes_late = "other nodes see what was written only once the file is closed";

std::optional<FileAttributes> attributes_of(const Path& path) {
  FileAttributes found;
  const bool exists =
      lstat(path.c_str(), &found.plain) == 0 && statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW,
                                                      STATX_BASIC_STATS | STATX_BTIME, &found.extended) == 0;
  return exists ? std::optional(found) : std::nullopt;
}

bool is_same_file(const struct stat& left, const struct stat& right) {
  return left.st_ino == right.st_ino &&
         (S_ISDIR(left.st_mode) ||
          (left.st_size == right.st_size && nanoseconds_of(left.st_mtim) == nanoseconds_of(right.st_mtim)));
}

// Null unless there is an entry that has not expired.
template <typename Cache>
auto* fresh_in(Cache& cache, const Path& path) {
  const auto found = cache.find(path);
  return found != cache.end() && found->second.until > Clock::now() ? &found->second.value : nullptr;
}

bool is_a_stat(const DecodedCall& call) { return call.kind == CallKind::look && call.address != 0; }

MountAnswer::Replacement next_step_of_rename(const Path& from, const Path& to) {
  if (!is_present(to)) return {CallKind::mkdir, to, {}, true};
  for (const FolderEntry& entry : entries_of_folder(from)) {
    if (entry.name == "." || entry.name == "..") continue;
    if (fs::is_directory(fs::symlink_status(from / entry.name)))
      return next_step_of_rename(from / entry.name, to / entry.name);
    return {CallKind::rename, from / entry.name, to / entry.name, true};
  }
  return {CallKind::remove, from, {}, true};
}

}  // namespace

SharedMount::SharedMount(const StorageSettings& settings, MountPlaces places, const Workspace& workspace)
    : settings_(settings),
      model_(storage_model(settings.kind)),
      rules_(model_.rules()),
      places_(std::move(places)),
      temporary_(workspace.temporary_folder()),
      open_(rules_, workspace.root() / "snapshots") {}

MountCall SharedMount::describe(const MountAccess& access) {
  using enum MountCall::Kind;
  const DecodedCall& call = access.call;
  const std::optional<FileAttributes> found = attributes_of(access.path);
  const OpenFiles::Writer* writer = open_.writer_on(access.node, access.path);
  const uint64_t size = found ? found->plain.st_size : 0;
  std::error_code ignored;
  MountCall described{.exists = found && !open_.is_hidden_from(access.node, access.path),
                      .is_folder = found && S_ISDIR(found->plain.st_mode),
                      .is_empty = fs::is_empty(access.path, ignored),
                      .empties_the_file = (call.flags & O_TRUNC) != 0,
                      .is_being_written = writer != nullptr,
                      .was_synced = writer != nullptr && writer->was_synced};
  switch (call.kind) {
    case CallKind::open:
      if ((call.flags & (O_PATH | O_EXCL)) == 0)
        described.kind = (call.flags & O_ACCMODE) == O_RDONLY ? open_to_read : open_to_write;
      break;
    case CallKind::write: {
      const DescriptorState state = descriptor_state(call.thread, call.fd);
      described.kind = write;
      described.is_at_the_end = (state.flags & O_APPEND) != 0 || call.offset.value_or(state.position) == size;
      break;
    }
    case CallKind::truncate:
      described.kind = resize;
      described.is_at_the_end = call.raw.arguments[1] == size;
      break;
    case CallKind::rename:
      described.kind = rename;
      break;
    case CallKind::link:
      described.kind = link;
      break;
    case CallKind::symlink:
      described.kind = symlink;
      break;
    case CallKind::remove:
      described.kind = remove;
      break;
    default:
      if (call.is_on_attributes()) described.kind = set_attributes;
  }
  return described;
}

// Name by name, as a client looks a path up.
std::optional<MountAnswer> SharedMount::find_missing(const Path& path, int node) {
  auto& lookups = caches_[node].lookups;
  Path seen;
  for (const Path& part : path) {
    if (!places_.hold(seen /= part)) continue;
    const bool exists = is_present(seen);
    if (const auto* cached = fresh_in(lookups, seen); cached != nullptr && !*cached)
      return MountAnswer{.error = ENOENT, .property = exists ? remembers_misses : ""};
    if (exists && !open_.is_hidden_from(node, seen)) continue;
    if (rules_.caches_lookups) lookups[seen] = {Clock::now() + settings_.cache, std::nullopt};
    return MountAnswer{.error = ENOENT, .property = exists ? publishes_late : ""};
  }
  return std::nullopt;
}

MountAnswer SharedMount::give_attributes(const Path& path, int node) {
  auto& lookups = caches_[node].lookups;
  if (const auto* cached = fresh_in(lookups, path); cached != nullptr && *cached) {
    const std::optional<FileAttributes> now = attributes_of(path);
    return {.attributes = *cached,
            .property = now && is_same_file(now->plain, (*cached)->plain) ? "" : remembers_attributes};
  }
  if (std::optional<MountAnswer> missing = find_missing(path, node)) return std::move(*missing);
  const Path seen = open_.seen_by(node, path);
  const std::optional<FileAttributes> found = attributes_of(seen);
  if (!found) return {.error = ENOENT};
  if (rules_.caches_lookups && open_.writer_on(node, path) == nullptr)
    lookups[path] = {Clock::now() + settings_.cache, found};
  return {.attributes = found, .property = seen != path ? publishes_late : ""};
}

MountAnswer SharedMount::list(const Path& folder, int node) {
  const std::vector<FolderEntry> real = entries_of_folder(folder);
  auto& listings = caches_[node].listings;
  const auto have_same_names = [&](const std::vector<FolderEntry>& entries) {
    return std::ranges::equal(entries, real, {}, &FolderEntry::name, &FolderEntry::name);
  };
  if (const auto* cached = fresh_in(listings, folder))
    return {.entries = *cached, .property = have_same_names(*cached) ? "" : remembers_listings};
  std::vector<FolderEntry> entries = real;
  std::erase_if(entries,
                [&](const FolderEntry& entry) { return open_.is_hidden_from(node, folder / entry.name); });
  // A new listing also tells the client of the names that it took for absent.
  for (const FolderEntry& entry : entries) {
    if (const auto* cached = fresh_in(caches_[node].lookups, folder / entry.name);
        cached != nullptr && !*cached)
      caches_[node].lookups.erase(folder / entry.name);
  }
  // The folder above the checkpoints also has files whose changes are not followed.
  if (rules_.caches_listings && places_.hold(folder))
    listings[folder] = {Clock::now() + settings_.cache, entries};
  return {.entries = entries, .property = have_same_names(entries) ? "" : publishes_late};
}

MountAnswer SharedMount::on_descriptor(const MountAccess& access) {
  const CallKind kind = access.call.kind;
  OpenFiles::Writer* writer = open_.writer_on(access.node, access.path);
  caches_[access.node].lookups.erase(access.path);
  if (writer == nullptr ||
      (descriptor_state(access.call.thread, access.call.fd).flags & O_ACCMODE) == O_RDONLY)
    return {};
  if (kind == CallKind::write) writer->has_written = true;
  if (kind == CallKind::sync) open_.note_sync(access);
  if (kind != CallKind::close || !rules_.refuses_second_writer) return {};
  if (writer->was_overtaken && writer->has_written)
    return {.error_afterwards = ESTALE,
            .property = "of two nodes that write one file, the second to close it fails"};
  open_.note_close(access);
  return {};
}

MountAnswer SharedMount::rename_one_file(const MountAccess& access) {
  std::error_code error;
  const bool is_in_the_way = is_present(access.destination) && !fs::is_empty(access.destination, error);
  if ((is_in_the_way && !being_renamed_.contains(access.path)) || is_within(access.destination, access.path))
    return {};
  being_renamed_.insert(access.path);
  MountAnswer::Replacement step = next_step_of_rename(access.path, access.destination);
  step.is_one_step = step.path != access.path;
  if (!step.is_one_step) being_renamed_.erase(access.path);
  return {.replacement = std::move(step), .property = "a folder is renamed file by file"};
}

MountAnswer SharedMount::on_change(const MountAccess& access) {
  const DecodedCall& call = access.call;
  // Also if the call fails: after an EEXIST, Linux forgets that the name was absent (nfs_mkdir in
  // fs/nfs/dir.c).
  for (const Path* path : {&access.path, &access.destination}) note_changed(*path, access.node);
  if (call.kind == CallKind::open) open_.note_open(access);
  if (call.kind != CallKind::rename) return {};
  open_.note_rename(access.path, access.destination);
  const bool is_folder = fs::is_directory(fs::symlink_status(access.path));
  if (!places_.hold(access.path)) return {.is_moved_in = true};
  return is_folder && rules_.renames_file_by_file ? rename_one_file(access) : MountAnswer();
}

MountAnswer SharedMount::answer(const MountAccess& access) {
  const DecodedCall& call = access.call;
  if (call.kind == CallKind::list)
    return places_.hold(access.path) || places_.lie_in(access.path) ? list(access.path, access.node)
                                                                    : MountAnswer();
  if (!places_.hold(access.path) && !places_.hold(access.destination)) return {};
  if (is_a_stat(call)) return give_attributes(access.path, access.node);
  for (const Path& path :
       {creates_its_path(call) ? access.path.parent_path() : access.path, access.destination.parent_path()}) {
    if (std::optional<MountAnswer> missing = call.fd < 0 ? find_missing(path, access.node) : std::nullopt)
      return std::move(*missing);
  }
  if (call.kind == CallKind::look) return {};
  if (!access.destination.empty() &&
      is_within(access.path, temporary_) != is_within(access.destination, temporary_))
    return {.error = EXDEV, .property = "$TMPDIR is another file system, so a move from there is a copy"};
  if (const std::optional<Refusal> refusal = model_.refusal_of(describe(access), settings_))
    return {.error = refusal->error, .property = refusal->property};
  if (call.fd >= 0) return on_descriptor(access);
  if (!call.is_plain_read()) return on_change(access);
  // An open asks the server, and the node remembers that answer.
  caches_[access.node].lookups.erase(access.path);
  give_attributes(access.path, access.node);
  const Path seen = open_.seen_by(access.node, access.path);
  if (seen == access.path || seen.empty()) return {};
  return {.replacement = MountAnswer::Replacement{.path = seen}, .property = publishes_late};
}

// On NFS, the reply to a change tells the client whether others have changed that folder too.
void SharedMount::note_changed(const Path& path, int node) {
  if (path.empty()) return;
  const Path folder = path.parent_path();
  const auto is_affected = [&](const auto& entry) {
    return is_within(entry.first, path) || is_within(path, entry.first) ||
           (rules_.refreshes_folders && entry.first.parent_path() == folder);
  };
  std::erase_if(caches_[node].lookups, is_affected);
  std::erase_if(caches_[node].listings,
                [&](const auto& entry) { return entry.first == folder || is_within(entry.first, path); });
}

}  // namespace derail
