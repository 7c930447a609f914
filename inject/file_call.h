// A call that a job makes on a file, and the trigger that picks such calls out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "derail/core/history.h"

namespace derail {

const std::vector<std::pair<std::string, FileOp>>& file_ops();
const std::string& name_of(FileOp op);

// Paths are relative to the job's folder, start with $TMPDIR or s3://, or are absolute.
struct FileCall {
  FileOp op = FileOp::write;
  std::string path;
  std::string destination;  // Of a rename or a link.
  TaskInfo task;
  std::optional<int> own_rank;  // If a launcher within the task gave the process one.
  bool is_open = false;         // An open that empties a file counts as `create` too.
  bool is_on_checkpoints = false;
  std::string request;  // "PutObject", if it goes to a bucket.
  int node = 0;         // Whose disk it is on, if each node has its own.

  int rank() const { return own_rank.value_or(task.rank); }
  std::string caller() const;  // "worker-1", or "rank-3" under a launcher.
};

// "rename of a to b".
std::string describe(const FileCall& call);

struct FileTrigger {
  std::optional<FileOp> op;  // By default any but `read` and `close`.
  std::string path;          // A glob. By default any.
  std::string by;            // By default the fault's target.
  bool is_after = false;
  std::optional<uint64_t> bytes;  // The fault comes once this much of a write has landed.
};

// Looks at the operation and the paths, not at the caller.
bool matches(const FileTrigger& trigger, const FileCall& call);

// Whether `name`, which is a task, a role, "all" or "rank-N", stands for the caller.
bool is_made_by(const FileCall& call, const std::string& name);

// N of "rank-N".
std::optional<int> rank_in(const std::string& name);

// A `*` also matches slashes, and a folder stands for all that is in it. An empty glob matches anything.
bool path_matches(const std::string& glob, const std::string& path);

}  // namespace derail
