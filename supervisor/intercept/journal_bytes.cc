#include "derail/supervisor/intercept/journal_bytes.h"

#include <fcntl.h>

#include <algorithm>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/error.h"

namespace derail {

JournalBytes::JournalBytes(const Path& file, const FileCallOptions& options)
    : file_(file.empty() ? ScopedFd() : open_file(file, O_WRONLY | O_CREAT | O_TRUNC, 0600)),
      have_digests_(options.digest_writes || !file.empty()),
      earlier_(options.stored_bytes),
      built_(options.built_files) {}

uint64_t JournalBytes::read_back(int source, const DataChange& range, bool keeps) {
  constexpr uint64_t largest_piece = uint64_t{1} << 20;
  uint64_t digest = 0;
  std::string piece;
  for (uint64_t done = 0; done < range.size; done += piece.size()) {
    piece.resize(std::min(range.size - done, largest_piece));
    const size_t count = read_at(source, piece, static_cast<off_t>(range.offset + done), "a file of the job");
    std::fill(piece.begin() + static_cast<ptrdiff_t>(count), piece.end(), '\0');
    digest = digest_of(piece, digest);
    if (keeps) write_all(file_.get(), piece, "the journal of file operations");
  }
  if (keeps) size_ += static_cast<int64_t>(range.size);
  return digest;
}

DataChange JournalBytes::store(int source, NodeId node, uint64_t offset, uint64_t size) {
  DataChange change{node, false, offset, size, size_};
  if (!have_digests_ || (!file_ && source < 0)) return change;
  if (source < 0) throw Error("a file that the job writes cannot be read back");
  if (file_ && earlier_ && size >= StoredBytes::smallest) {
    change.digest = read_back(source, change, false);
    if (const auto known = earlier_->places.find({change.digest, size}); known != earlier_->places.end()) {
      change.stored_at = known->second;
      change.is_shared = true;
      return change;
    }
  }
  change.digest = read_back(source, change, are_kept());
  return change;
}

std::optional<std::vector<DataChange>> JournalBytes::built_content_of(const Path& path, NodeId node) const {
  if (!file_ || !built_ || !built_->content.contains(path)) return std::nullopt;
  std::vector<DataChange> content = built_->content.at(path);
  for (DataChange& change : content) change.node = node;
  return content;
}

}  // namespace derail
