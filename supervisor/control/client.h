// Talks to a running supervisor's desk. Each call is a connection of its own, so any thread may make one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/supervisor/job/job.h"

namespace derail {

// The job has ended, or has not begun.
class NoSupervisor : public Error {
 public:
  using Error::Error;
};

struct TaskStatus {
  TaskInfo info;
  int attempt = -1;  // -1 if it was never started.
  int pid = 0;
  bool running = false;
  bool frozen = false;
  std::optional<ExitStatus> exit;
  std::optional<int64_t> last_step;
};

// Reads a stream socket line by line.
class LineReader {
 public:
  explicit LineReader(ScopedFd socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // Nothing at the end of the stream or at the deadline.
  std::optional<std::string> next(std::optional<Clock::time_point> deadline = {});
  bool has_ended() const { return has_ended_; }

 private:
  ScopedFd socket_;
  std::string buffer_;
  bool has_ended_ = false;
};

// Calls throw NoSupervisor, or an InputError with the supervisor's reason for refusing.
class ControlClient {
 public:
  explicit ControlClient(Path socket) : socket_(std::move(socket)) {}

  std::vector<TaskStatus> status() const;
  Stalled stacks() const;
  void inject(const Fault& fault) const;
  std::vector<std::string> heal(const std::string& target) const;

  // Encoded events: the recent ones other than steps, and then each as it happens.
  LineReader events() const;

  // An empty line whenever a task may have started, ended, frozen or thawed.
  LineReader changes() const;

  // Each yields one line when its time has come: once the task is not frozen, or once any task has ended.
  LineReader when_thawed(const std::string& task) const;
  LineReader when_any_ends() const;

  // For a job that a test drives.
  void start(const Role& role, int index) const;
  Environment lend(const std::string& task) const;
  void take_back(const std::string& task, int code) const;
  void terminate(const std::string& target, bool may_restart) const;  // Returns when they are gone.
  void close() const;
  void time_out(Duration limit) const;

  // For a supervisor within the job.
  std::optional<Crashed> take_crash(int pid) const;
  std::vector<ProcessStacks> stacks_of(const std::vector<int>& pids) const;

 private:
  Path socket_;
};

}  // namespace derail
