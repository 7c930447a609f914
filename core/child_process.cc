#include "derail/core/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {
namespace {

void detach_this_process(const Detached& detached) {
  setsid();
  prctl(PR_SET_NAME, detached.name);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(signal, SIG_IGN);
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  close_other_descriptors(detached.kept_descriptors);
}

}  // namespace

ChildProcess::ChildProcess(const std::function<void()>& body) : pid_(checked(fork(), "start a process")) {
  if (pid_ != 0) return;
  try {
    body();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

ChildProcess::ChildProcess(const Detached& detached, const std::function<void()>& body)
    : ChildProcess([&] {
        detach_this_process(detached);
        body();
      }) {}

ChildProcess ChildProcess::spawn(std::vector<std::string> command, const std::map<int, int>& descriptors) {
  // Copies, out of the way of the numbers that they are about to get.
  const int first_free = std::max(STDERR_FILENO, descriptors.empty() ? 0 : descriptors.rbegin()->first) + 1;
  std::map<int, ScopedFd> copies;
  for (const auto& [number, descriptor] : descriptors)
    copies.emplace(number, checked(fcntl(descriptor, F_DUPFD_CLOEXEC, first_free), "run", command[0]));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [number, copy] : copies) posix_spawn_file_actions_adddup2(&actions, copy.get(), number);
  posix_spawn_file_actions_addclosefrom_np(&actions, first_free);
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw SystemError("run", command[0], error);
  ChildProcess child;
  child.pid_ = pid;
  return child;
}

ChildProcess& ChildProcess::operator=(ChildProcess&& other) noexcept {
  wait();
  pid_ = std::exchange(other.pid_, 0);
  return *this;
}

void ChildProcess::kill() const {
  if (pid_ != 0) ::kill(pid_, SIGKILL);
}

std::optional<ExitStatus> ChildProcess::wait() {
  const pid_t child = std::exchange(pid_, 0);
  int status = 0;
  if (child == 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) return std::nullopt;
  return WIFEXITED(status) ? ExitStatus{.code = WEXITSTATUS(status)} : ExitStatus{.signal = WTERMSIG(status)};
}

void wait_until_closed(int pipe) {
  char nothing = 0;
  TEMP_FAILURE_RETRY(read(pipe, &nothing, 1));
}

void die_with_parent(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
}

}  // namespace derail
