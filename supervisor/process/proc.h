// Facts from /proc. A process may vanish at any moment, so none of these throws: they come back empty.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"
#include "derail/supervisor/process/registers.h"

namespace derail::proc {

Path path(pid_t pid, std::string_view entry);

struct Status {
  std::string name;
  char state = '?';
  pid_t process = 0;  // The thread group.
  pid_t parent = 0;
  bool is_traced = false;
  uint64_t caught_signals = 0;  // Bit 0 is signal 1.
  uint64_t ignored_signals = 0;
  uint64_t blocked_signals = 0;
  uint64_t umask = 0;
  uint64_t mapped_bytes = 0;
  uint64_t switches = 0;  // How often it has left the processor.

  bool catches(int signal) const { return (caught_signals >> (signal - 1) & 1) != 0; }
  bool ignores(int signal) const { return (ignored_signals >> (signal - 1) & 1) != 0; }
};
std::optional<Status> status(pid_t thread);

// The system call in which a thread is asleep.
std::optional<SystemCall> blocking_call(pid_t thread);

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  bool executable = false;
  std::string name;
};
std::vector<Mapping> mappings(pid_t thread);

std::vector<pid_t> all_processes();
std::vector<int> descriptors(pid_t process);
ScopedFd borrow_descriptor(pid_t process, int fd);  // A duplicate of it, in this process.
std::set<uint64_t> inodes_open_for_writing(pid_t process);
std::optional<std::string> variable(pid_t thread, std::string_view name);

// The rank that a launcher within a task has given the process.
std::optional<int> own_rank(pid_t thread);
int64_t own_world_size(pid_t thread);  // 0 if that launcher does not say.

// The file name of the executable, which for a script is its interpreter.
std::string program(pid_t thread);
std::string command_line(pid_t pid);

}  // namespace derail::proc
