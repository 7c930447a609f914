#include "derail/supervisor/loop/recorder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/core/history_format.h"

namespace derail {
namespace {

constexpr size_t congested_bytes = size_t{1} << 20;
constexpr Duration longest_stall = std::chrono::seconds(2);

struct RecordHeader {
  RecordKind kind;
  uint32_t size;
};

}  // namespace

Recorder::Recorder(EventLoop& loop, int channel, bool echoes, bool may_drop_output)
    : loop_(loop), channel_(channel), echoes_(echoes), may_drop_output_(may_drop_output) {
  set_nonblocking(channel);
  // The writing end of a pipe is never readable. It has an error to report once the reader is gone.
  watch_ = loop_.on_readable(channel_, [this] { abandoned_ = true; });
}

void Recorder::append(RecordKind kind, std::string_view payload) {
  const RecordHeader header{kind, static_cast<uint32_t>(payload.size())};
  backlog_.append(bytes_of(header)).append(payload);
}

void Recorder::record(EventData data, Clock::time_point time) {
  const Event event{since_start(time), std::move(data)};
  if (redirection_.on_event) redirection_.on_event(event);
  if (redirection_.on_event && !std::holds_alternative<JobEnded>(event.data)) return;
  append_lines();
  const std::string line = encode(event);
  append(RecordKind::event, line);
  ++events_;
  if (tap_) tap_(line);
}

void Recorder::echo(std::string_view prefix, std::string_view line) {
  if (redirection_.on_line) {
    redirection_.on_line(prefix, line);
  } else if (dropping_) {
    ++dropped_lines_;
  } else if (echoes_) {
    lines_.append(prefix).append(line).push_back('\n');
  }
}

void Recorder::append_lines() {
  if (!lines_.empty()) append(RecordKind::output, lines_);
  lines_.clear();
}

void Recorder::fail(std::string_view message) { append(RecordKind::failure, message); }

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
    const ssize_t written = write(channel_, backlog_.data(), backlog_.size());
    if (written < 0 && errno == EPIPE) abandoned_ = true;
    if (written > 0) {
      backlog_.erase(0, written);
      patience_ = {};
      report_dropped();
      append_lines();
    }
  }
  if (may_drop_output_ && echoes_ && is_congested() && !patience_)
    patience_ = loop_.after(longest_stall, [this] { dropping_ = true; });
  if (awaits_room_ == !backlog_.empty()) return;
  awaits_room_ = !backlog_.empty();
  watch_ = {};
  watch_ = awaits_room_ ? loop_.on_writable(channel_, [] {})
                        : loop_.on_readable(channel_, [this] { abandoned_ = true; });
}

void Recorder::finish() {
  report_dropped();
  append_lines();
  fcntl(channel_, F_SETFL, 0);
  try {
    write_all(channel_, backlog_, "a pipe");
  } catch (const SystemError&) {
    abandoned_ = true;
  }
}

void read_records(int channel, const std::function<void()>& before_each_read,
                  const std::function<void(RecordKind, std::string_view)>& on_record) {
  std::string received;
  std::array<char, 65536> buffer;
  while (true) {
    before_each_read();
    const ssize_t count =
        checked(TEMP_FAILURE_RETRY(read(channel, buffer.data(), buffer.size())), "read from the supervisor");
    if (count == 0) return;
    received.append(buffer.data(), count);
    std::string_view rest = received;
    for (RecordHeader header{}; rest.size() >= sizeof(header);) {
      std::memcpy(&header, rest.data(), sizeof(header));
      if (rest.size() < sizeof(header) + header.size) break;
      on_record(header.kind, rest.substr(sizeof(header), header.size));
      rest.remove_prefix(sizeof(header) + header.size);
    }
    received.erase(0, received.size() - rest.size());
  }
}

}  // namespace derail
