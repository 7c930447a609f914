// A run recorded before the job's steps and checkpoints are known, and its conversion once they are.
#pragma once

#include "derail/checkpoint/storage/journal.h"
#include "derail/scenarios/engine/testbed.h"

namespace derail {

struct Observation {
  History history;
  Path journal_file;  // Only of runs without faults whose files could be watched.
  Path snapshot;      // Of the files that it wrote and left.

  Journal journal() const { return journal_file.empty() ? Journal() : read_journal(journal_file); }
};

// The same with its history in a file, since a learner keeps several and needs them only now and then.
class StoredObservation {
 public:
  StoredObservation() = default;
  StoredObservation(const Observation& seen, const Workspace& workspace);

  Observation load() const;
  History history() const { return load().history; }
  Journal journal() const { return Observation{{}, journal_file_}.journal(); }
  const Path& journal_file() const { return journal_file_; }
  const Path& snapshot() const { return snapshot_; }

 private:
  Path history_file_;
  size_t events_ = 0;
  Path journal_file_;
  Path snapshot_;
};

// A name in the workspace's store that is not taken.
Path new_file_in_store(const Workspace& workspace, const char* stem);

// Turns the printed lines into the steps that `progress` finds in them. `journal` may be null.
void read_steps(History& history, Journal* journal, const std::optional<std::string>& progress);

// Leaves the calls that would have been recorded had the job's checkpoints been known.
void keep_calls_on_checkpoints(History& history, Journal* journal, const Job& job,
                               const Workspace& workspace);

// Keeps the files that the history says are there.
Path take_snapshot(const History& history, Workspace& workspace);

// If two snapshots have the same names and large files with equal values, `later` gets links to those of
// `first`. All its files then get the times of `first`, since a link cannot have its own and the newest must
// stay the newest.
void share_large_files(const Path& first, const Path& later);

}  // namespace derail
