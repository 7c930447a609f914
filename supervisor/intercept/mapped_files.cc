#include "derail/supervisor/intercept/mapped_files.h"

#include <unistd.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

constexpr size_t compared_bytes = size_t{1} << 20;
// Bytes that are stored again with their old value do not end an extent.
constexpr uint64_t smallest_gap = 16;
constexpr size_t most_extents = 1024;

void copy_range(int from, int to, uint64_t offset, uint64_t size) {
  checked(lseek(to, static_cast<off_t>(offset), SEEK_SET), "seek in", "a mapped file");
  for (std::string piece; size > 0; size -= piece.size(), offset += piece.size()) {
    piece.assign(std::min<uint64_t>(size, compared_bytes), '\0');
    read_at(from, piece, static_cast<off_t>(offset), "a mapped file");
    write_all(to, piece, "a mapped file");
  }
}

bool has_mapped(pid_t process, uint64_t inode) {
  const std::vector<proc::Mapping> mappings = proc::mappings(process);
  return std::ranges::any_of(mappings, [&](const proc::Mapping& mapping) { return mapping.inode == inode; });
}

}  // namespace

void MappedFiles::add(NodeId node, const Path& link, pid_t process, int tree) {
  if (!files_.contains(node)) {
    File mapped{open_file(link, O_RDONLY)};
    std::string name = folder_ / "map-XXXXXX";
    mapped.copy.reset(checked(mkostemp(name.data(), O_CLOEXEC), "create", name));
    unlink(name.c_str());
    struct stat status {};
    checked(fstat(mapped.file.get(), &status), "inspect", "a mapped file");
    mapped.inode = status.st_ino;
    copy_range(mapped.file.get(), mapped.copy.get(), 0, status.st_size);
    files_[node] = std::move(mapped);
  }
  files_[node].mappers[process] = tree;
}

std::optional<std::pair<int, uint64_t>> MappedFiles::place_at(pid_t thread, uint64_t address) const {
  for (const proc::Mapping& mapping :
       files_.empty() ? std::vector<proc::Mapping>() : proc::mappings(thread)) {
    if (address < mapping.start || address >= mapping.end) continue;
    for (const auto& [node, mapped] : files_) {
      if (mapped.inode == mapping.inode)
        return std::pair(mapped.file.get(), mapping.offset + address - mapping.start);
    }
  }
  return std::nullopt;
}

std::vector<MappedFiles::Extent> MappedFiles::differences(const File& mapped) {
  std::vector<Extent> found;
  std::string now;
  std::string before;
  for (uint64_t offset = 0;; offset += compared_bytes) {
    now.resize(compared_bytes);
    now.resize(read_at(mapped.file.get(), now, static_cast<off_t>(offset), "a mapped file"));
    before.assign(now.size(), '\0');
    read_at(mapped.copy.get(), before, static_cast<off_t>(offset), "a mapped file");
    for (size_t at = now == before ? now.size() : 0; at < now.size(); ++at) {
      if (now[at] == before[at]) continue;
      if (found.empty() || (offset + at >= found.back().offset + found.back().size + smallest_gap &&
                            found.size() < most_extents))
        found.push_back({offset + at, 0});
      found.back().size = offset + at + 1 - found.back().offset;
    }
    if (now.size() < compared_bytes) break;
  }
  std::stable_sort(found.begin(), found.end(),
                   [](Extent left, Extent right) { return left.size > right.size; });
  return found;
}

std::vector<MappedFiles::Stores> MappedFiles::find_stores(int tree) {
  std::vector<Stores> found;
  std::erase_if(files_, [&](const auto& entry) {
    const File& mapped = entry.second;
    const auto& mappers = mapped.mappers;
    if (std::ranges::none_of(mappers, [&](const auto& one) { return one.second == tree; })) return false;
    // In this order, so that a store just before the file is unmapped is not missed.
    const bool is_mapped =
        std::ranges::any_of(mappers, [&](const auto& one) { return has_mapped(one.first, mapped.inode); });
    std::vector<Extent> extents = differences(mapped);
    if (extents.empty()) return !is_mapped;
    found.push_back(
        {entry.first, path_behind(descriptor_link(getpid(), mapped.file.get())), std::move(extents)});
    return false;
  });
  return found;
}

void MappedFiles::undo(Stores& stores, uint64_t kept) {
  const File& mapped = files_.at(stores.node);
  const ScopedFd file = open_file(descriptor_link(getpid(), mapped.file.get()), O_WRONLY);
  const Extent first{stores.extents[0].offset, std::min(kept, stores.extents[0].size)};
  stores.extents[0] = {first.offset + first.size, stores.extents[0].size - first.size};
  for (const Extent& extent : stores.extents)
    copy_range(mapped.copy.get(), file.get(), extent.offset, extent.size);
  stores.extents.assign(first.size > 0 ? 1 : 0, first);
}

void MappedFiles::update_copy(const FileOperation& operation) {
  for (const DataChange& change : operation.data) {
    const auto found = files_.find(change.node);
    if (found == files_.end()) continue;
    const File& mapped = found->second;
    if (change.is_resize) {
      checked(ftruncate(mapped.copy.get(), static_cast<off_t>(change.offset)), "resize", "a mapped file");
    } else {
      copy_range(mapped.file.get(), mapped.copy.get(), change.offset, change.size);
    }
  }
}

}  // namespace derail
