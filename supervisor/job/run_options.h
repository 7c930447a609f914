// What differs between runs of one job: how it is supervised, and what is recorded of it.
#pragma once

#include <memory>
#include <set>

#include "derail/core/state_watch.h"
#include "derail/supervisor/job/job.h"

namespace derail {

struct WarmPlan;
struct StoredBytes;
struct BuiltFiles;

// When tasks are started and stopped.
struct PolicyOptions {
  // How long the other tasks are left alone after one has failed. By default not at all before a restart,
  // and otherwise for `grace` beyond their last step.
  std::optional<Duration> patience_with_peers;
  bool watch_peers_for_hangs = false;  // Keeps the watchdog running meanwhile.

  // Faults and restarts may be asked for through the control socket. A baseline must not be disturbed.
  bool accepts_commands = true;

  // Set if a test drives the job through that socket. Only these tasks start by themselves, a failure does
  // not end the others unless it is the chief's, and the job stays open until it is told to close.
  std::optional<std::set<std::string>> initial_tasks;

  // If it is not 0, the folder holds what earlier attempts left, and the job starts as after a restart.
  int first_attempt = 0;
  bool has_saved = false;
};

// How the tasks' processes are started.
struct ProcessOptions {
  bool trace = true;
  int inherited_descriptor = -1;  // The tasks get it too.
  Path import_recorder;           // The folder of a hook that notes what each Python imports.
  std::shared_ptr<const WarmPlan> warm;
  int bucket_server = -1;           // The socket of derail-s3. `run_job` sets it.
  std::optional<StateWatch> state;  // Its request has been written, and the watcher installed.
};

// What is recorded of the tasks' output and files.
struct RecordingOptions {
  Path logs;                                // A folder for each attempt's output, unless this is empty.
  std::vector<std::string> watched_output;  // Patterns, for OutputMatched.
  std::vector<std::string> watched_files;   // Globs, for FilesSeen.
  std::optional<std::set<std::string>> stepping_tasks;  // Those that report steps, if that is known.

  // Records the calls on all files in the job's folder, what it creates elsewhere, and without `progress` its
  // lines.
  bool is_learning = false;

  size_t events_before_folding = SIZE_MAX;  // For the history's StepFolder.
};

// What is recorded of their system calls on files.
struct FileCallOptions {
  bool record_file_calls = false;  // For FileCalled.
  Path journal;                    // A file for the journal of file operations, if one is wanted.
  bool verify_journal = false;     // Against the checkpoints and outputs.
  bool watch_reads = false;        // For CheckpointRead.
  bool name_call_sites = true;     // CallReached gets its frames, and a request its line.
  bool digest_writes = false;      // For FileCalled, also without a journal.
  std::optional<std::vector<Path>> files_in_question;  // For FilesIgnored.

  // The journal refers to these, rather than keep them again.
  std::shared_ptr<const StoredBytes> stored_bytes;
  std::shared_ptr<const BuiltFiles> built_files;

  // If it is known: an attempt that has changed the checkpoints this often has completed a save.
  std::optional<size_t> calls_to_first_save;
};

struct RunOptions : PolicyOptions, ProcessOptions, RecordingOptions, FileCallOptions {};

}  // namespace derail
