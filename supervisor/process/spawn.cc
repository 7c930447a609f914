#include "derail/supervisor/process/spawn.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

void reset_signals() {
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

[[noreturn]] void become_task(const Launch& launch, Pipe& permission) {
  try {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    permission.writer.reset();
    char granted = 0;
    if (TEMP_FAILURE_RETRY(read(permission.reader.get(), &granted, 1)) != 1) _exit(127);
    dup2(launch.output, STDOUT_FILENO);
    dup2(launch.output, STDERR_FILENO);
    checked(chdir(launch.folder.c_str()), "enter", launch.folder.native());
    if (launch.confine) launch.confine(granted == 't');
    setrlimit(RLIMIT_NOFILE, &launch.descriptor_limit);
    rlimit core{};
    getrlimit(RLIMIT_CORE, &core);
    core.rlim_cur = 0;
    setrlimit(RLIMIT_CORE, &core);

    Command command = launch.command;
    std::vector<std::string> variables;
    for (const auto& [name, value] : launch.environment)
      variables.push_back(fmt::format("{}={}", name, value));
    std::vector<char*> variable_pointers = pointers_to(variables);
    environ = variable_pointers.data();  // So that the task's own PATH is searched.
    reset_signals();
    execvp(command[0].c_str(), pointers_to(command).data());
    throw_errno("run", command[0]);
  } catch (const std::exception& error) {
    dprintf(STDERR_FILENO, "derail: %s\n", error.what());
  }
  _exit(127);
}

}  // namespace

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

rlimit raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return limit;
}

// No ChildProcess, since the caller's tracer owns the wait for it.
pid_t spawn(const Launch& launch, const std::function<bool(pid_t)>& adopt) {
  Pipe permission = make_pipe();
  // The supervisor ignores these. One that is meant for the task must wait until the task no longer does.
  sigset_t held;
  sigset_t usual;
  sigemptyset(&held);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) sigaddset(&held, signal);
  sigprocmask(SIG_BLOCK, &held, &usual);
  const pid_t child = fork();
  if (child == 0) become_task(launch, permission);
  sigprocmask(SIG_SETMASK, &usual, nullptr);
  checked(child, "start a process");

  setpgid(child, child);
  write_all(permission.writer.get(), adopt(child) ? "t" : "-", "a pipe");
  return child;
}

bool is_runnable(const std::string& program, const std::string& search_path, const Path& folder) {
  const auto is_executable = [](const Path& path) {
    std::error_code error;
    return std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
  };
  if (program.find('/') != std::string::npos) return is_executable(folder / program);
  const std::vector<std::string_view> places = split(search_path, ':');
  return std::ranges::any_of(places, [&](auto place) { return is_executable(folder / place / program); });
}

}  // namespace derail
