#include "derail/core/child_process.h"

#include <fcntl.h>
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
