// The Python programs that a job starts, as cold runs have shown them, and what may be imported for each.
#pragma once

#include <sys/types.h>

#include <set>

#include "derail/supervisor/job/job.h"

namespace derail {

// How a process was started.
struct ProcessStart {
  Path executable;
  Path folder;
  Command command;
  Environment environment;
};

// Of a process that has only just been through exec.
ProcessStart start_of(pid_t process);

struct PythonProgram {
  ProcessStart start;
  size_t own_words = 0;  // Of the command: Python's, up to the script. The others may differ.

  // "mNAME" imports a library. "sNAME=VALUE" and "uNAME" change a variable, as the job had by then.
  std::vector<std::string> steps;
  std::set<std::string> own_modules;
  std::set<std::string> varying;  // Variables that differ between ranks, attempts or runs.

  Duration importing{};  // Roughly.
  bool is_in_first_attempt = false;
  bool is_in_resume = false;
  bool uses_hashes = false;  // Its own code makes a set or takes a hash.

  // Whether all that a library could go by as it is imported is the same, but for what is `varying`.
  bool is_started_by(const ProcessStart& other) const;
};

// Each folder has had the recording hook of one run. A library is kept only if every process of the program
// has imported it, so that a resume does not find one that only a fresh start would have loaded.
std::vector<PythonProgram> learn_programs(const Path& fresh_run, const Path& resumed_run);

}  // namespace derail
