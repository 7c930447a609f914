#include "derail/checkpoint/storage/journal.h"

#include <fcntl.h>

#include <fstream>

#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/core/storage_paths.h"

namespace derail {
namespace {

// The file's first frame. Each node and operation follows in a frame of its own, because there may be many.
struct JournalHeader {
  Path folder;
  Path temporary;
  Path bytes;
  std::string storage;
  size_t nodes = 0;
  size_t found = 0;
  size_t operations = 0;
  Path shared_bytes;
  bool made_special_files = false;
};

template <typename Item>
Item next_journal_item(FrameReader& reader) {
  std::optional<Item> item = reader.next_message<Item>();
  if (!item) throw Error("the journal of file operations is incomplete");
  return std::move(*item);
}

}  // namespace

std::string Journal::name_of(const Path& path) const {
  if (!temporary.empty() && is_within(path, temporary))
    return normalized(Path("$TMPDIR") / path.lexically_relative(temporary));
  return job_name_of(path, folder);
}

StoredBytes::StoredBytes(const Journal& journal) : file(journal.bytes) {
  for (const FileOperation& operation : journal.operations) {
    for (const DataChange& change : operation.data) {
      if (change.size >= smallest && change.stored_at != DataChange::zeros && !change.is_shared)
        places.emplace(std::pair(change.digest, change.size), change.stored_at);
    }
  }
}

void write_journal(const Journal& journal, const Path& file) {
  std::ofstream out(file, std::ios::binary);
  out << message_frame(JournalHeader{journal.folder, journal.temporary, journal.bytes, journal.storage,
                                     journal.nodes.size(), journal.found.size(), journal.operations.size(),
                                     journal.shared_bytes, journal.made_special_files});
  for (const DiskNode& node : journal.nodes) out << message_frame(node);
  for (const auto* list : {&journal.found, &journal.operations}) {
    for (const FileOperation& operation : *list) out << message_frame(operation);
  }
  if (!out.flush()) throw_errno("write", file.native());
}

Journal read_journal(const Path& file) {
  FrameReader reader(ScopedFd(open(file.c_str(), O_RDONLY | O_CLOEXEC)));
  const auto header = next_journal_item<JournalHeader>(reader);
  Journal journal{.folder = header.folder,
                  .temporary = header.temporary,
                  .bytes = header.bytes,
                  .storage = header.storage,
                  .shared_bytes = header.shared_bytes,
                  .made_special_files = header.made_special_files};
  journal.nodes.resize(header.nodes);
  journal.found.resize(header.found);
  journal.operations.resize(header.operations);
  for (DiskNode& node : journal.nodes) node = next_journal_item<DiskNode>(reader);
  for (auto* list : {&journal.found, &journal.operations}) {
    for (FileOperation& operation : *list) operation = next_journal_item<FileOperation>(reader);
  }
  return journal;
}

}  // namespace derail
