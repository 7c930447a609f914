#include "support/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "derail/core/error.h"
#include "derail/supervisor/process/proc.h"

namespace derail::test {

Program::Program(std::vector<std::string> command, const Path& folder) {
  Pipe pipe = make_pipe();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, pipe.writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe.writer.get(), STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw SystemError("run", command[0], error);
  output_ = std::move(pipe.reader);
}

Program::~Program() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Program::read_more() {
  std::array<char, 65536> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(output_.get(), buffer.data(), buffer.size()));
  if (count > 0) text_.append(buffer.data(), count);
  return count > 0;
}

std::string Program::await(const std::string& text) {
  do {
    const size_t start = text_.find(text, searched_);
    const size_t end = start == std::string::npos ? start : text_.find('\n', start);
    if (end == std::string::npos) continue;
    searched_ = end;
    return text_.substr(start + text.size(), end - start - text.size());
  } while (read_more());
  throw Error("the output ended without '" + text + "':\n" + text_);
}

Finished Program::finish() {
  while (read_more()) continue;
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), text_};
}

ProcessHandle::ProcessHandle(pid_t pid)
    : descriptor_(static_cast<int>(checked(syscall(SYS_pidfd_open, pid, 0), "watch a process"))) {}

bool ProcessHandle::ends() const {
  pollfd ended{descriptor_.get(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&ended, 1, 60000)) == 1;
}

bool is_alive(pid_t pid) { return proc::status(pid).value_or(proc::Status{.state = 'Z'}).state != 'Z'; }

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> pids = proc::all_processes();
  std::erase_if(pids, [&](pid_t pid) { return proc::status(pid).value_or(proc::Status{}).parent != parent; });
  return pids;
}

}  // namespace derail::test
