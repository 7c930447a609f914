#include "derail/supervisor/process/workload.h"

#include <set>
#include <string>

#include "derail/supervisor/process/proc.h"

namespace derail {

pid_t find_workload(Tracer& tracer, Family family) {
  static const std::set<std::string> shells = {"sh", "ash", "bash", "busybox", "dash", "ksh", "zsh", "fish"};
  static const std::set<std::string> helpers = {
      "env",   "flock",      "make", "nice",  "nohup", "setsid",     "stdbuf", "time",     "timeout", "uv",
      "xargs", "micromamba", "awk",  "gawk",  "mawk",  "cat",        "cp",     "cut",      "date",    "dd",
      "grep",  "head",       "ls",   "mkdir", "mv",    "nvidia-smi", "rm",     "sed",      "seq",     "sleep",
      "sort",  "sync",       "tail", "tee",   "touch", "tr",         "wc",     "coreutils"};
  const std::vector<pid_t> members = tracer.members(family);
  pid_t script = members.empty() ? 0 : members.front();
  for (const pid_t pid : members) {
    const std::string program = proc::program(pid);
    if (shells.contains(program)) {
      if (proc::command_line(pid) != proc::command_line(tracer.parent_of(pid))) script = pid;
    } else if (!helpers.contains(program) &&
               proc::status(pid).value_or(proc::Status{.state = 'Z'}).state != 'Z') {
      return pid;
    }
  }
  return script;
}

}  // namespace derail
