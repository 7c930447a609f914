// The files that a job wrote, each followed from its creation through its renames to its removal.
#pragma once

#include <set>

#include "derail/scenarios/analysis/steps.h"

namespace derail {

// A path with its numbers and hashes taken out: "ckpt/step-12" has the shape "ckpt/step-#".
struct PathShape {
  explicit PathShape(const std::string& path);

  std::string shape;
  std::vector<std::string> numbers;
};

// One file, from the call that created or emptied it.
struct FileVersion {
  std::string first_name;
  std::string name;  // Under which it was published: after its renames into place.
  std::string path;  // Where it is in the end. Empty if it is gone.
  std::string caller;
  int attempt = 0;  // How many restarts came before it.
  size_t first_event = 0;
  size_t last_event = 0;
  int64_t first_modified = 0;
  uint64_t bytes = 0;
  int writes = 0;
  int bursts = 0;  // Of writes. One begins after a new step, or after the file has been opened again.
  bool is_moved_in = false;  // From a place that is not followed, or as a whole object.
  bool was_there = false;    // The job did not create it.
  bool is_in_background = false;
};

struct TracedCall {
  enum class Action {
    begin,
    write,
    publish,  // A rename into place.
    retire,   // A removal, or a rename out of the way.
    sync,
    mkdir,
    read,
  };

  size_t event = 0;
  const FileCalled* call = nullptr;
  Action action = Action::write;
  std::vector<int> versions;  // Several for the rename of a folder, and none for other calls on one.
  int attempt = 0;
  int steps = 0;  // How many had been reported by then.
};

// It borrows from the history.
struct FileTrace {
  std::vector<FileVersion> versions;
  std::vector<TracedCall> calls;
};

// `final_shapes` are the shapes of the names that files keep: a rename away from one publishes nothing.
FileTrace trace_files(const History& history, const StepIndex& steps, std::set<std::string> final_shapes);

// Of the files that the last attempt has written and left.
std::set<std::string> find_final_shapes(const History& history, const StepIndex& steps);

}  // namespace derail
