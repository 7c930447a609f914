// Sends events and output from the supervisor to its parent, in order, without ever blocking the event loop.
#pragma once

#include <functional>
#include <string>

#include "derail/core/history.h"
#include "derail/supervisor/loop/event_loop.h"

namespace derail {

class Recorder {
 public:
  // What becomes of the tasks' lines.
  enum class Echo {
    none,
    lossless,  // The job waits for a parent that has stopped reading, as it would for a terminal.
    lossy,     // Lines are left out then. For a job that has logs.
  };

  // The messages on the pipe.
  struct Output {
    std::string lines;
  };
  struct End {
    std::optional<std::string> failure;
  };
  using Record = std::variant<Event, Output, End, FileCalled>;

  Recorder(EventLoop& loop, int pipe, Echo mode);

  struct Redirection {
    std::function<void(const Event&)> on_event;
    std::function<void(std::string_view prefix, std::string_view line)> on_line;
  };

  // Events and lines go there instead.
  void redirect(Redirection redirection) { redirection_ = std::move(redirection); }

  Clock::time_point start() const { return start_; }
  Duration since_start(Clock::time_point time) const { return time - start_; }

  size_t events() const { return events_; }

  void record(EventData data, Clock::time_point time = Clock::now());
  void pass_on_side_call(FileCalled call) { append(std::move(call)); }  // It is no event.
  void echo(std::string_view prefix, std::string_view line);
  void set_tap(std::function<void(const Event&)> tap) { tap_ = std::move(tap); }  // Gets each event too.

  // Writes what the pipe takes. Call it after each turn of the loop.
  void flush();

  // While this holds, no more output should be read.
  bool is_congested() const;
  bool is_abandoned() const { return abandoned_; }

  // Blocks until all is written or the parent is gone.
  void finish(const std::optional<std::string>& failure);

 private:
  void append(const Record& message);
  void append_lines();
  void report_dropped();

  EventLoop& loop_;
  int pipe_;
  Echo echo_;
  Clock::time_point start_ = Clock::now();
  std::string backlog_;
  std::string lines_;  // They become one record.
  std::function<void(const Event&)> tap_;
  Redirection redirection_;
  size_t events_ = 0;
  bool abandoned_ = false;
  bool dropping_ = false;
  int64_t dropped_lines_ = 0;
  bool awaits_room_ = false;
  EventLoop::Handle watch_;
  EventLoop::Handle drop_timer_;
};

}  // namespace derail
