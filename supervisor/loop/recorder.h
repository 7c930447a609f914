// The pipe from the supervisor to its parent: events and output, in order, without ever blocking the loop.
#pragma once

#include <functional>
#include <string>

#include "derail/core/history.h"
#include "derail/supervisor/loop/event_loop.h"

namespace derail {

enum class RecordKind : uint32_t { event, output, failure };

class Recorder {
 public:
  // With `may_drop_output`, lines are left out of the echo when the parent has stopped reading. Without it,
  // the job waits for the parent as it would for a terminal.
  Recorder(EventLoop& loop, int channel, bool echoes, bool may_drop_output);

  struct Redirection {
    std::function<void(const Event&)> on_event;
    std::function<void(std::string_view prefix, std::string_view line)> on_line;
  };

  // Events and lines go there, and only the end of the job goes to the parent too.
  void redirect(Redirection redirection) { redirection_ = std::move(redirection); }

  Clock::time_point start() const { return start_; }
  Duration since_start(Clock::time_point time) const { return time - start_; }

  size_t events() const { return events_; }

  void record(EventData data, Clock::time_point time = Clock::now());
  void echo(std::string_view prefix, std::string_view line);
  void set_tap(std::function<void(std::string_view)> tap) { tap_ = std::move(tap); }  // Gets each event too.
  void fail(std::string_view message);

  // Writes what the pipe takes. Call it after each turn of the loop.
  void flush();

  // While this holds, no more output should be read.
  bool is_congested() const;
  bool is_abandoned() const { return abandoned_; }

  // Blocks until all is written or the parent is gone.
  void finish();

 private:
  void append(RecordKind kind, std::string_view payload);
  void append_lines();
  void report_dropped();

  EventLoop& loop_;
  int channel_;
  bool echoes_;
  bool may_drop_output_;
  Clock::time_point start_ = Clock::now();
  std::string backlog_;
  std::string lines_;  // They become one record.
  std::function<void(std::string_view)> tap_;
  Redirection redirection_;
  size_t events_ = 0;
  bool abandoned_ = false;
  bool dropping_ = false;
  int64_t dropped_lines_ = 0;
  bool awaits_room_ = false;
  EventLoop::Handle watch_;
  EventLoop::Handle patience_;
};

// The parent's side. Returns when the supervisor has closed the pipe.
void read_records(int channel, const std::function<void()>& before_each_read,
                  const std::function<void(RecordKind, std::string_view)>& on_record);

}  // namespace derail
