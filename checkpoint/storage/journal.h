// What a job did to its files, in the order in which the kernel did it.
//
// Files and folders are nodes, as inodes are, so that an operation still means the same when an earlier
// rename has been undone. Only what the job touched is known: any other entry is as it was at the start.
// The written bytes lie in a file beside the journal, so memory does not grow with them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "derail/core/files.h"
#include "derail/inject/file_call.h"

namespace derail {

// An index into Journal::nodes.
using NodeId = int32_t;
inline constexpr NodeId no_node = -1;

struct DiskNode {
  enum class Kind { file, folder, link };
  Kind kind = Kind::file;
  uint32_t mode = 0;
  std::string target;  // Of a link.
  Path root;           // If it is one of the folders in which all the others lie.
};

// From now on the entry leads to `node`, or is gone.
struct NameChange {
  NodeId folder = no_node;
  std::string name;
  NodeId node = no_node;
};

struct DataChange {
  static constexpr int64_t zeros = -1;

  NodeId node = no_node;
  bool is_resize = false;  // To `offset` bytes.
  uint64_t offset = 0;
  uint64_t size = 0;
  int64_t stored_at = zeros;  // In the journal's file of bytes.
  uint64_t digest = 0;
  bool is_shared = false;  // Then that is Journal::shared_bytes.

  bool operator==(const DataChange&) const = default;
};

// By utimensat or the like. Both are in nanoseconds.
struct TimeChange {
  NodeId node = no_node;
  int64_t modified = 0;
  int64_t changed = 0;
};

struct FileRange {
  uint64_t start = 0;
  uint64_t end = UINT64_MAX;
};

struct FileOperation {
  FileCall call;
  NodeId node = no_node;  // What it is done to.

  // It takes effect in this order, and as a whole.
  std::vector<NameChange> names;
  std::vector<DataChange> data;
  std::vector<NodeId> synced;
  std::optional<FileRange> synced_range;  // If it is not the whole of each.
  bool syncs_all = false;
  size_t synced_until = SIZE_MAX;                  // What was done while the sync ran is not covered by it.
  std::vector<std::pair<NodeId, uint32_t>> modes;  // Set since the operation before.
  std::vector<TimeChange> times;                   // Likewise.
  // Ranges whose fsync failed since the operation before. No later fsync writes them.
  std::vector<std::pair<NodeId, FileRange>> failed_syncs;
  std::vector<NodeId> closed;  // Since the operation before, in their order. Only on a mount.

  int64_t modified = 0;  // The node's time of modification afterwards, in nanoseconds.
  int64_t time = 0;      // On the same clock.
  size_t events = 0;     // How many events the run's history had by then.
  int thread = 0;
  bool is_in_background = false;  // Not by a process's main thread.
  bool is_mapped = false;         // Stores through a memory map, with the longest extent first.
  bool is_on_checkpoints = false;
  bool is_on_outputs = false;
  bool was_one_of_several = false;  // Other requests were held in flight when this one was let go.
  bool is_amid_a_batch = false;     // The server finishes that even if the client dies.
  bool is_in_a_save = false;        // As the analysis has found; the supervisor does not know.
};

struct Journal {
  Path folder;     // The job's.
  Path temporary;  // Its $TMPDIR.
  Path bytes;      // Empty if they were not kept.
  std::vector<DiskNode> nodes;
  std::vector<FileOperation> found;  // What was there at the start, as far as the job touched it.
  std::vector<FileOperation> operations;
  std::string storage = "local";    // The name of its StorageModel.
  Path shared_bytes;                // An earlier journal's.
  bool made_special_files = false;  // Named pipes or socket files, which the journal lacks.

  // As FileCall spells it.
  std::string name_of(const Path& path) const;
};

// Where a journal has the bytes of its larger writes, so that a later run that writes the same need not.
struct StoredBytes {
  explicit StoredBytes(const Journal& journal);

  static constexpr uint64_t smallest = 4096;

  Path file;
  std::map<std::pair<uint64_t, uint64_t>, int64_t> places;  // By digest and size.
};

// The files of a crash state whose bytes are all among those.
struct BuiltFiles {
  std::map<Path, std::vector<DataChange>> content;
};

inline Path bytes_file_of(const Path& journal_file) { return journal_file.native() + ".bytes"; }

// The journal passes between derail's own processes and is never kept, so its form may change freely.
void write_journal(const Journal& journal, const Path& file);
Journal read_journal(const Path& file);

}  // namespace derail
