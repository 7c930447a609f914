// Keeps the journal: knows which files are watched, and turns calls that have succeeded into operations.
//
// What was written is read back from the file, so every way of writing is the same to it. That is sound
// because the file watch lets one call through at a time.
#pragma once

#include <sys/stat.h>

#include <map>
#include <set>
#include <tuple>

#include "derail/checkpoint/storage/journal.h"
#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/intercept/input_files.h"
#include "derail/supervisor/intercept/journal_bytes.h"
#include "derail/supervisor/s3/protocol.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

// A call on watched files that is about to be made.
struct PlannedCall {
  FileOperation operation;  // Its `call` and `node`, so far.
  Path path;                // Through which the file can be reached from here.
  Path destination;
  NodeId displaced = no_node;
};

// The kernel writes back whole pages.
FileRange pages_of(uint64_t offset, uint64_t size);

// A call is planned while its thread is stopped before it, completed once it has returned, and then added.
class JournalRecorder {
 public:
  // Without a file for the `bytes`, calls are recognised and nothing is kept.
  // While derail is learning, every file in the job's folder may be a checkpoint.
  JournalRecorder(const Job& job, const Workspace& workspace, const Path& bytes, const RunOptions& options);

  const Journal& journal() const { return journal_; }
  bool keeps_operations() const { return bytes_.are_kept(); }

  // Takes the disk as it is now for the start.
  void restart();

  // Makes what a set-up has put among the checkpoints and outputs known from the start.
  void adopt_owned_paths();

  // Nothing if it changes no watched file, or is bound to fail.
  std::optional<PlannedCall> plan(const DecodedCall& call);

  // Once the call has succeeded. The caller may add to the operation, and then hands it to `add`.
  void complete(const DecodedCall& call, PlannedCall& planned, int64_t result);
  void add(FileOperation operation);
  void complete_request(FileOperation& operation, const s3::Effect& effect);
  void note_mode(const DecodedCall& call);   // After a chmod.
  void note_times(const DecodedCall& call);  // After a utimensat.
  void note_special_file() { journal_.made_special_files = true; }
  void note_failed_sync(NodeId node, FileRange range) { failed_syncs_.emplace_back(node, range); }

  // The watched file behind a link under /proc, if it is one.
  NodeId node_behind(const Path& link) const;
  FileOperation operation_on(FileOp op, const Path& on_disk, const Path& destination_on_disk = {}) const;
  DataChange store(int file, NodeId node, uint64_t offset, uint64_t size);

  // With what their patterns match now.
  std::vector<Path> checkpoints() const;
  std::vector<Path> outputs() const;
  std::vector<Path> owned_entries() const;  // Both.

  // A checkpoint or an output that has changed without a call that was seen.
  const std::string& unfollowed() const { return unfollowed_; }

  // Files outside the watched places that were opened for writing.
  const std::set<Path>& written_elsewhere() const { return written_elsewhere_; }
  const InputFiles& inputs() const { return inputs_; }

 private:
  using Identity = std::tuple<uint64_t, uint64_t, int64_t>;  // Device, inode and birth: inodes are reused.
  struct FileStatus {
    Identity identity;
    uint32_t mode;
    uint64_t size;
    uint32_t links;
    int64_t modified;
    int64_t changed;
  };

  static std::optional<FileStatus> status_of(const Path& path, bool follow = false);
  bool is_watched(const Path& path) const;
  bool is_on_file_system_of_checkpoints(const Path& link) const;
  std::optional<PlannedCall> plan_open(const DecodedCall& call);
  std::optional<PlannedCall> plan_on_file(const DecodedCall& call);
  std::optional<PlannedCall> plan_on_names(const DecodedCall& call);
  void complete_write(const DecodedCall& call, PlannedCall& planned, uint64_t count);
  void complete_move(const DecodedCall& call, PlannedCall& planned);

  NodeId new_node(const Path& path, const FileStatus& status);
  NodeId adopt(const Path& path, bool with_children = false);
  NodeId import(const Path& path, FileOperation& operation);
  void start();
  void give_name(const Path& path, NodeId node, FileOperation& operation);
  void store_whole(const Path& path, NodeId node, FileOperation& operation);
  void check_size(const Path& path, NodeId node, const Path& name);
  void note_unfollowed(const Path& path);

  const Workspace& workspace_;
  const Job& job_;
  bool is_learning_;
  std::vector<Path> places_;  // All that is watched. The first holds the job's folder.
  std::vector<Path> checkpoints_;
  std::vector<Path> outputs_;
  Journal journal_;
  JournalBytes bytes_;
  int64_t started_ = 0;
  std::map<Identity, NodeId> nodes_;
  std::vector<uint64_t> sizes_;                           // By node.
  std::set<std::pair<NodeId, std::string>> known_names_;  // Now, or at some time.
  std::map<Identity, int64_t> synced_elsewhere_;          // With the time of modification then.
  std::vector<std::pair<NodeId, uint32_t>> new_modes_;
  std::vector<TimeChange> new_times_;
  std::vector<std::pair<NodeId, FileRange>> failed_syncs_;
  std::set<NodeId> spliced_;  // These may be growing at any time.
  std::set<Path> written_elsewhere_;
  InputFiles inputs_{workspace_};
  std::string unfollowed_;
};

}  // namespace derail
