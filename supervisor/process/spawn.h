// Starting a task's first process.
#pragma once

#include <sys/resource.h>

#include <functional>

#include "derail/supervisor/job/job.h"

namespace derail {

struct Launch {
  Command command;
  Environment environment;
  Path folder;
  int output = -1;  // Becomes standard output and standard error.
  rlimit descriptor_limit{};
  std::function<void(bool is_traced)> confine;  // Runs in the child. May throw an Error.
};

// Calls `adopt`, which says whether it traces the child, before the child runs anything of the job's. The
// child leads its own process group, starts with default signal handling and dumps no core. If the program
// cannot be run, the child says why on its output and exits with 127.
pid_t spawn(const Launch& launch, const std::function<bool(pid_t)>& adopt);

// As exec takes them, with a null pointer at the end.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

// For a process that holds a few file descriptors for each task. Returns the limit as it was.
rlimit raise_descriptor_limit();

// Looks a program up as exec would from `folder`.
bool is_runnable(const std::string& program, const std::string& search_path, const Path& folder);

}  // namespace derail
