#include "derail/checkpoint/storage/stored_content.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/message.h"

namespace derail {
namespace {

using MovedRanges = StoredContent::MovedRanges;

constexpr uint64_t smallest_moved_range = uint64_t{1} << 20;
constexpr size_t compared_bytes = size_t{1} << 20;

Path folder_beside(const Path& bytes) { return bytes.native() + ".moved"; }
Path list_beside(const Path& bytes) { return folder_beside(bytes) / "list"; }

MovedRanges moved_ranges_of(const Path& bytes) {
  const std::optional<std::string> list = try_read_file(list_beside(bytes));
  return list ? decode_message<MovedRanges>(*list) : MovedRanges();
}

// The first that ends after `position`.
MovedRanges::const_iterator first_after(const MovedRanges& ranges, int64_t position) {
  const auto next = ranges.upper_bound(position);
  if (next == ranges.begin()) return next;
  const auto last = std::prev(next);
  return last->first + static_cast<int64_t>(last->second.size) > position ? last : next;
}

// Writes that follow each other both in the file and in the journal become one.
std::vector<DataChange> long_runs_of(const DiskState::Node& file) {
  std::vector<DataChange> runs;
  for (const DataChange& write : file.data) {
    if (write.is_resize || write.is_shared || write.stored_at == DataChange::zeros) continue;
    if (!runs.empty() && runs.back().offset + runs.back().size == write.offset &&
        runs.back().stored_at + static_cast<int64_t>(runs.back().size) == write.stored_at) {
      runs.back().size += write.size;
    } else {
      runs.push_back(write);
    }
  }
  std::erase_if(runs, [](const DataChange& run) { return run.size < smallest_moved_range; });
  return runs;
}

// Of a run, the parts that the file has too. A later write may have changed others, such as a header.
std::vector<DataChange> equal_parts_of(const DataChange& run, int bytes, int file) {
  std::vector<DataChange> parts;
  std::string stored;
  std::string kept;
  for (uint64_t done = 0; done < run.size; done += stored.size()) {
    stored.resize(std::min<uint64_t>(run.size - done, compared_bytes));
    kept.resize(stored.size());
    read_at(bytes, stored, run.stored_at + static_cast<off_t>(done), "the journal");
    kept.resize(read_at(file, kept, static_cast<off_t>(run.offset + done), "a snapshot"));
    if (stored != kept) continue;
    if (!parts.empty() && parts.back().offset + parts.back().size == run.offset + done) {
      parts.back().size += stored.size();
    } else {
      parts.push_back(part_of(run, done, stored.size()));
    }
  }
  return parts;
}

}  // namespace

StoredContent::StoredContent(const Journal& journal)
    : own_(open_source(journal.bytes)),
      shared_(journal.shared_bytes.empty() ? Source() : open_source(journal.shared_bytes)) {}

StoredContent::Source StoredContent::open_source(const Path& bytes) {
  return {open_file(bytes, O_RDONLY), moved_ranges_of(bytes)};
}

void StoredContent::for_each_piece(const DataChange& write,
                                   const std::function<void(int, off_t, uint64_t)>& visit) const {
  const Source& source = write.is_shared ? shared_ : own_;
  const int64_t end = write.stored_at + static_cast<int64_t>(write.size);
  for (int64_t position = write.stored_at, size = 0; position < end; position += size) {
    const auto moved = first_after(source.moved, position);
    if (moved == source.moved.end() || moved->first > position) {
      size = (moved == source.moved.end() ? end : std::min(end, moved->first)) - position;
      visit(source.file.get(), position, size);
      continue;
    }
    const auto& [start, range] = *moved;
    size = std::min(end, start + static_cast<int64_t>(range.size)) - position;
    visit(open_file(range.file, O_RDONLY).get(), static_cast<off_t>(range.offset) + position - start, size);
  }
}

void move_bytes_to_snapshot(const Journal& journal, const DiskState& state, const Path& snapshot) {
  MovedRanges moved = moved_ranges_of(journal.bytes);
  const ScopedFd bytes = open_file(journal.bytes, O_RDWR);
  const auto is_moved = [&](const DataChange& run) {
    const auto other = first_after(moved, run.stored_at);
    return other != moved.end() && other->first < run.stored_at + static_cast<int64_t>(run.size);
  };
  std::vector<DataChange> holes;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    std::vector<DataChange> runs = long_runs_of(state.nodes[node]);
    std::erase_if(runs, is_moved);
    const Path kept = snapshot / path.relative_path();
    if (runs.empty() || !std::filesystem::is_regular_file(kept)) return;
    // Under a name of the journal's own, so that the snapshot can be removed.
    const Path second_name = folder_beside(journal.bytes) / std::to_string(runs[0].stored_at);
    std::filesystem::create_directories(second_name.parent_path());
    if (link(kept.c_str(), second_name.c_str()) < 0) return;
    const ScopedFd file = open_file(second_name, O_RDONLY);
    for (const DataChange& run : runs) {
      for (const DataChange& part : equal_parts_of(run, bytes.get(), file.get())) {
        moved[part.stored_at] = {part.size, second_name, part.offset};
        holes.push_back(part);
      }
    }
  });
  if (holes.empty()) return;
  write_file(list_beside(journal.bytes), encode_message(moved));
  // Where the file system has no holes, the bytes merely stay.
  for (const DataChange& hole : holes)
    fallocate(bytes.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole.stored_at,
              static_cast<off_t>(hole.size));
}

}  // namespace derail
