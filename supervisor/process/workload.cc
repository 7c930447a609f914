#include "derail/supervisor/process/workload.h"

#include <csignal>
#include <set>
#include <string>

#include "derail/supervisor/process/proc.h"

namespace derail {

bool is_a_shell(const std::string& program) {
  static const std::set<std::string> shells = {"sh", "ash", "bash", "busybox", "dash", "ksh", "zsh", "fish"};
  return shells.contains(program);
}

pid_t find_workload(const Tracer& tracer, const std::vector<pid_t>& members) {
  static const std::set<std::string> helpers = {
      "env",   "flock",      "make", "nice",  "nohup", "setsid",     "stdbuf", "time",     "timeout", "uv",
      "xargs", "micromamba", "awk",  "gawk",  "mawk",  "cat",        "cp",     "cut",      "date",    "dd",
      "grep",  "head",       "ls",   "mkdir", "mv",    "nvidia-smi", "rm",     "sed",      "seq",     "sleep",
      "sort",  "sync",       "tail", "tee",   "touch", "tr",         "wc",     "coreutils"};

  pid_t script = members.empty() ? 0 : members.front();
  pid_t in_background = 0;
  for (const pid_t pid : members) {
    const std::string program = proc::program(pid);
    const proc::Status status = proc::status(pid).value_or(proc::Status{.state = 'Z'});
    if (is_a_shell(program)) {
      if (proc::command_line(pid) != proc::command_line(tracer.parent_of(pid))) script = pid;
    } else if (!helpers.contains(program) && status.state != 'Z') {
      // A script has whatever it starts with "&" ignore SIGQUIT.
      if (!status.ignores(SIGQUIT)) return pid;
      if (is_a_shell(proc::program(tracer.parent_of(pid))) || in_background == 0) in_background = pid;
    }
  }
  return in_background != 0 ? in_background : script;
}

}  // namespace derail
