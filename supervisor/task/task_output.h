// One attempt's standard output and error: logged byte for byte, and cut into lines.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "derail/supervisor/event_loop.h"
#include "derail/supervisor/recorder.h"

namespace derail {

class TaskOutput {
 public:
  static constexpr size_t max_line_bytes = size_t{1} << 20;  // A longer line is cut into several.

  struct Listener {
    std::function<void()> on_bytes;
    // Without colour codes. A carriage return ends a line too, since progress bars never send a newline.
    std::function<void(std::string_view)> on_line;
  };

  // `log` may be invalid.
  TaskOutput(EventLoop& loop, Recorder& recorder, const std::string& task, ScopedFd pipe, ScopedFd log,
             Listener listener);

  void set_paused(bool paused);

  // Both take in what has been written so far. `drain` also treats an unfinished line as finished.
  void catch_up();
  void drain();

  // Whether all that the task has written has been passed on.
  bool is_caught_up() const;

  std::vector<std::string> last_lines() const;

 private:
  size_t read_once();
  void take(std::string_view bytes);
  void end_line(std::string_view line);

  EventLoop& loop_;
  Recorder& recorder_;
  std::string prefix_;
  ScopedFd pipe_;
  ScopedFd log_;
  Listener listener_;
  EventLoop::Handle watch_;
  std::string unfinished_;
  bool after_return_ = false;
  bool has_unseen_bytes_ = false;
  std::vector<std::string> last_lines_;  // A ring.
  size_t lines_seen_ = 0;
};

}  // namespace derail
