#include "derail/supervisor/loop/recorder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "derail/core/error.h"
#include "derail/core/frames.h"

namespace derail {
namespace {

constexpr size_t congested_bytes = size_t{1} << 20;
constexpr Duration longest_stall = std::chrono::seconds(2);

}  // namespace

Recorder::Recorder(EventLoop& loop, int pipe, Echo mode) : loop_(loop), pipe_(pipe), echo_(mode) {
  set_nonblocking(pipe);
  // The writing end of a pipe is never readable. It has an error to report once the reader is gone.
  watch_ = loop_.on_readable(pipe_, [this] { abandoned_ = true; });
}

void Recorder::append(const Record& message) { backlog_ += message_frame(message); }

void Recorder::record(EventData data, Clock::time_point time) {
  Event event{since_start(time), std::move(data)};
  if (redirection_.on_event) return redirection_.on_event(event);
  if (tap_) tap_(event);
  append_lines();
  append(std::move(event));
  ++events_;
}

void Recorder::echo(std::string_view prefix, std::string_view line) {
  if (redirection_.on_line) {
    redirection_.on_line(prefix, line);
  } else if (dropping_) {
    ++dropped_lines_;
  } else if (echo_ != Echo::none) {
    lines_.append(prefix).append(line).push_back('\n');
  }
}

void Recorder::append_lines() {
  if (!lines_.empty()) append(Output{std::exchange(lines_, {})});
}

void Recorder::report_dropped() {
  dropping_ = false;
  if (dropped_lines_ == 0) return;
  echo("[derail]: ", fmt::format("{} lines are only in the logs, because nothing was reading this output",
                                 std::exchange(dropped_lines_, 0)));
}

bool Recorder::is_congested() const {
  return backlog_.size() + lines_.size() > congested_bytes && !dropping_;
}

void Recorder::flush() {
  append_lines();
  if (!backlog_.empty()) {
    const ssize_t written = write(pipe_, backlog_.data(), backlog_.size());
    if (written < 0 && errno == EPIPE) abandoned_ = true;
    if (written > 0) {
      backlog_.erase(0, written);
      drop_timer_ = {};
      report_dropped();
      append_lines();
    }
  }
  if (echo_ == Echo::lossy && is_congested() && !drop_timer_)
    drop_timer_ = loop_.after(longest_stall, [this] { dropping_ = true; });
  if (awaits_room_ == !backlog_.empty()) return;
  awaits_room_ = !backlog_.empty();
  watch_ = {};
  watch_ = awaits_room_ ? loop_.on_writable(pipe_, [] {})
                        : loop_.on_readable(pipe_, [this] { abandoned_ = true; });
}

void Recorder::finish(const std::optional<std::string>& failure) {
  report_dropped();
  append_lines();
  append(End{failure});
  fcntl(pipe_, F_SETFL, 0);
  try {
    write_all(pipe_, backlog_, "a pipe");
  } catch (const SystemError&) {
    abandoned_ = true;
  }
}

}  // namespace derail
