// One attempt's standard output and error: logged byte for byte, and cut into lines.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "derail/core/files.h"
#include "derail/supervisor/loop/event_loop.h"
#include "derail/supervisor/loop/recorder.h"
#include "derail/supervisor/task/traceback.h"

namespace derail {

// Holds the folder open, since the confinement to a workspace may hide it.
class LogFolder {
 public:
  explicit LogFolder(Path folder);  // Empty if no logs are kept.

  // Invalid if no logs are kept. A rank that is started again adds to its log.
  ScopedFd open(const Attempt& who, std::optional<int> rank = {}) const;

 private:
  Path path_;
  ScopedFd folder_;
};

// Does nothing if `log` is invalid. If the write fails, it records that and closes the log.
void append_to_log(ScopedFd& log, std::string_view bytes, Recorder& recorder);

class TaskOutput {
 public:
  static constexpr size_t max_line_bytes = size_t{1} << 20;  // A longer line is cut into several.

  struct Listener {
    std::function<void()> on_bytes;
    // Without colour codes. A carriage return ends a line too, since progress bars never send a newline.
    std::function<void(std::string_view)> on_line;
  };

  TaskOutput(EventLoop& loop, Recorder& recorder, const std::string& task);

  // It starts out paused. `log` may be invalid.
  void open(ScopedFd pipe, ScopedFd log, Listener listener);
  void set_paused(bool paused);

  // For the output of one rank, which has no pipe and is shown with its task's.
  void open_copy(ScopedFd log, Listener listener);
  void add(std::string_view bytes);

  // Both take in what has been written so far. `drain` also treats an unfinished line as finished.
  void catch_up();
  void drain();

  // While a line is being passed on: whether it follows a carriage return, as a progress bar does.
  bool is_redrawn() const { return after_return_; }

  // Whether every line that the task has finished has been passed on.
  bool is_caught_up() const;

  std::vector<std::string> last_lines() const;
  TracebackReader& traceback() { return traceback_; }

 private:
  size_t read_once();
  void take(std::string_view bytes);
  void end_line(std::string_view line);

  EventLoop& loop_;
  Recorder& recorder_;
  std::string prefix_;  // Empty if the lines are not shown.
  ScopedFd pipe_;
  ScopedFd log_;
  Listener listener_;
  EventLoop::Handle watch_;
  std::string unfinished_;
  bool after_return_ = false;
  size_t passed_on_ = 0;     // How much of the unfinished line has been passed on already.
  std::string_view unread_;  // While a line is being passed on: what came after it.
  TracebackReader traceback_;
  std::vector<std::string> last_lines_;  // A ring.
  size_t lines_seen_ = 0;
};

}  // namespace derail
