// Picks the last uncaught exception out of a task's output: Python's traceback, or what C++ prints before it
// aborts. The interpreter is gone by the time that its exit shows, so the output is all there is.
#pragma once

#include <optional>
#include <string_view>

#include "derail/core/history.h"

namespace derail {

class TracebackReader {
 public:
  struct Traceback {
    Exception exception;
    Clock::time_point began;  // In a chain of exceptions, when the first did.
  };

  void on_line(std::string_view line);

  // What came before a step was evidently caught.
  void forget() { *this = {}; }

  // The one that explains an exit.
  std::optional<Traceback> behind(ExitStatus status) const;

  // "uncaught std::runtime_error: no such shard", or nothing.
  const std::string& terminate_message() const { return terminate_message_; }

 private:
  void on_traceback_line(std::string_view line);

  std::optional<Traceback> reading_;
  std::optional<Traceback> last_;
  bool is_chained_ = false;
  bool follows_notice_ = false;
  std::string prefix_;  // What a launcher or a logger puts before each line.
  std::string terminate_message_;
};

}  // namespace derail
