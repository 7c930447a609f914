// Picks the last uncaught exception out of a task's output: Python's traceback, or what C++ prints before it
// aborts. The interpreter is gone by the time that its exit shows, so the output is all there is.
#pragma once

#include <optional>
#include <string_view>

#include "derail/core/history.h"

namespace derail {

class TracebackReader {
 public:
  void on_line(std::string_view line);

  // What came before a step was evidently caught.
  void forget() { *this = {}; }

  // The exception that explains an exit, and when its traceback began.
  std::optional<std::pair<Exception, Clock::time_point>> behind(ExitStatus status) const;

  // "uncaught std::runtime_error: no such shard", or nothing.
  const std::string& terminate_message() const { return terminate_message_; }

 private:
  void on_traceback_line(std::string_view line);

  bool is_reading_ = false;
  bool follows_notice_ = false;
  std::string prefix_;  // What a launcher or a logger puts before each line.
  Exception exception_;
  Clock::time_point began_;
  int lines_since_ = 0;
  std::string terminate_message_;
};

}  // namespace derail
