#include "derail/checkpoint/storage/rebuild.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "derail/checkpoint/storage/stored_content.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr size_t piece_bytes = size_t{1} << 20;
constexpr int64_t coarsest_tick = 10'000'000;  // Of the clock that stamps files, in nanoseconds.

using Entries = std::map<Path, NodeId>;

Entries entries_of(const Journal& journal, const DiskState& state) {
  Entries entries;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) { entries[path] = node; });
  return entries;
}

void copy_bytes(int in, off_t from, uint64_t size, int out, const Path& path) {
  // This shares the blocks, where the file system can.
  for (ssize_t count = 0; size > 0 && (count = copy_file_range(in, &from, out, nullptr, size, 0)) > 0;)
    size -= count;
  for (std::string piece; size > 0; size -= piece.size()) {
    piece.assign(std::min<uint64_t>(size, piece_bytes), '\0');
    from += static_cast<off_t>(read_at(in, piece, from, "the journal"));
    write_all(out, piece, path.native());
  }
}

void write_change(const StoredContent& bytes, const DataChange& change, int out, const Path& path) {
  const auto offset = static_cast<off_t>(change.offset);
  if (change.is_resize) {
    checked(ftruncate(out, offset), "resize", path.native());
    return;
  }
  checked(lseek(out, offset, SEEK_SET), "seek in", path.native());
  if (change.stored_at != DataChange::zeros)
    return bytes.for_each_piece(
        change, [&](int in, off_t from, uint64_t size) { copy_bytes(in, from, size, out, path); });
  const std::string zeros(std::min<uint64_t>(change.size, piece_bytes), '\0');
  for (uint64_t done = 0; done < change.size; done += zeros.size())
    write_all(out, std::string_view(zeros).substr(0, change.size - done), path.native());
}

void make_entry(const DiskNode& info, const DiskState::Node& node, const StoredContent& bytes,
                const Path& path) {
  if (info.kind == DiskNode::Kind::link) {
    checked(symlink(info.target.c_str(), path.c_str()), "link", path.native());
  } else if (info.kind == DiskNode::Kind::folder) {
    checked(mkdir(path.c_str(), info.mode | S_IRWXU), "make the folder", path.native());
  } else {
    const ScopedFd out = open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (const DataChange& change : node.data) write_change(bytes, change, out.get(), path);
    fchmod(out.get(), node.mode.value_or(info.mode));
  }
}

// Jobs pick the newest checkpoint by its time of modification, or of change. That one cannot be set, so the
// entries are touched in their old order.
void restore_times(const DiskState& state, const Entries& entries) {
  std::multimap<int64_t, const Entries::value_type*> in_order;
  for (const auto& entry : entries) in_order.emplace(state.nodes[entry.second].changed, &entry);
  int64_t last_changed = 0;
  int64_t last_stamp = 0;
  for (const auto& [changed, entry] : in_order) {
    const int64_t modified = state.nodes[entry->second].modified;
    if (modified == 0) continue;
    const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, to_timespec(Duration(modified))}};
    struct stat status {};
    const auto touch = [&, entry = entry] {
      return utimensat(AT_FDCWD, entry->first.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0 &&
             lstat(entry->first.c_str(), &status) == 0;
    };
    while (touch() && nanoseconds_of(status.st_ctim) == last_stamp &&
           changed - last_changed > coarsest_tick && last_stamp % 1'000'000'000 != 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    last_changed = changed;
    last_stamp = nanoseconds_of(status.st_ctim);
  }
}

bool has_content(const Journal& journal, const DiskState::Node& file, const Path& path) {
  const ScopedFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return false;
  std::string piece;
  for (uint64_t offset = 0;; offset += piece_bytes) {
    piece.resize(piece_bytes);
    piece.resize(read_at(fd.get(), piece, static_cast<off_t>(offset), path.native()));
    if (piece != content_of(journal, file, offset, piece_bytes)) return false;
    if (piece.size() < piece_bytes) return true;
  }
}

}  // namespace

void rebuild(const Journal& journal, const DiskState& from, const DiskState& to) {
  const Entries wanted = entries_of(journal, to);
  Entries unchanged;
  std::map<NodeId, Path> made;  // For hard links.
  for (const auto& [path, node] : entries_of(journal, from)) {
    // Through a link, what follows would reach files that are not the job's.
    if (std::error_code error;
        journal.nodes[node].kind == DiskNode::Kind::folder && fs::is_symlink(path, error))
      throw Error(journal.name_of(path) + " was a folder in the journalled run, and is a link now");
    const auto same = wanted.find(path);
    if (same == wanted.end() || same->second != node || from.nodes[node].data != to.nodes[node].data ||
        (from.nodes[node].mode != to.nodes[node].mode && journal.nodes[node].kind == DiskNode::Kind::file)) {
      remove_tree(path);
    } else if (is_present(path)) {
      unchanged[path] = node;
      made[node] = path;
    }
  }
  const StoredContent bytes(journal);
  for (const auto& [path, node] : wanted) {
    if (unchanged.contains(path)) continue;
    remove_tree(path);
    const DiskNode& info = journal.nodes[node];
    if (const auto [first, is_new] = made.emplace(node, path); is_new || info.kind != DiskNode::Kind::file) {
      make_entry(info, to.nodes[node], bytes, path);
    } else {
      checked(link(first->second.c_str(), path.c_str()), "link", path.native());
    }
  }
  restore_times(to, wanted);
}

std::string content_of(const Journal& journal, const DiskState::Node& file, uint64_t offset, size_t size) {
  const uint64_t end = std::min(offset + size, std::max(offset, file.size()));
  std::string piece(end - offset, '\0');
  const StoredContent bytes(journal);
  for (const DataChange& change : file.data) {
    const uint64_t low = std::max(offset, change.offset);
    const uint64_t high = change.is_resize ? end : std::min(end, change.offset + change.size);
    if (low >= high) continue;
    std::span part(&piece[low - offset], high - low);
    if (change.stored_at == DataChange::zeros) {
      std::fill(part.begin(), part.end(), '\0');
    } else {
      bytes.for_each_piece(part_of(change, low - change.offset, high - low),
                           [&](int in, off_t from, uint64_t count) {
                             read_at(in, part.first(count), from, "the journal");
                             part = part.subspan(count);
                           });
    }
  }
  return piece;
}

std::optional<Path> first_unexplained(const Journal& journal, const DiskState& state,
                                      const std::vector<Path>& places) {
  const Entries entries = entries_of(journal, state);
  for (const Path& place : places) {
    for (const Path& file : files_below(place)) {
      const auto known = entries.find(file);
      if (known == entries.end() || !has_content(journal, state.nodes[known->second], file)) return file;
    }
    for (const auto& [path, node] : entries) {
      if (is_within(path, place) && !is_present(path)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace derail
