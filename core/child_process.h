// The one way in which derail forks a helper process.
//
// The child runs a function and then exits: with 0 if that returns, and with 1 if it throws. It never unwinds
// into its parent's frames, and runs none of the parent's destructors. Unless the function does next to
// nothing but execute a program, the parent must have a single thread.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "derail/core/history.h"

namespace derail {

// Makes the child leave the terminal's session and ignore the signals that are meant for derail as a whole.
// Its standard streams become /dev/null.
struct Detached {
  const char* name;                   // As ps shows it.
  std::vector<int> kept_descriptors;  // All others are closed. A -1 among them is ignored.
};

class ChildProcess {
 public:
  ChildProcess() = default;
  // Both throw a SystemError if there can be no further process.
  explicit ChildProcess(const std::function<void()>& body);
  ChildProcess(const Detached& detached, const std::function<void()>& body);

  // Executes a program, which is looked for on the PATH. The caller may have threads. Each of `descriptors`
  // gets the number that is its key, and no higher number stays open.
  static ChildProcess spawn(std::vector<std::string> command, const std::map<int, int>& descriptors);

  ChildProcess(ChildProcess&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ChildProcess& operator=(ChildProcess&& other) noexcept;

  // Waits for the child. If it ends when some pipe closes, declare that pipe after this object.
  ~ChildProcess() { wait(); }

  pid_t pid() const { return pid_; }  // 0 once it has been waited for.
  void kill() const;

  // Nothing if there is no child, or the kernel has reaped it because SIGCHLD is ignored.
  std::optional<ExitStatus> wait();

 private:
  pid_t pid_ = 0;
};

// Waits on the reading end of a pipe to which nothing is written.
void wait_until_closed(int pipe);

// For a child: it is killed when `parent` dies, or now if that has happened already.
void die_with_parent(pid_t parent);

}  // namespace derail
