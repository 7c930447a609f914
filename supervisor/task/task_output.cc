#include "derail/supervisor/task/task_output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <algorithm>
#include <array>

#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t kept_lines = 20;
constexpr size_t kept_line_bytes = 500;

size_t line_length(std::string_view bytes) {
  return std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; }) - bytes.begin();
}

size_t unread_bytes(int pipe) {
  int count = 0;
  return ioctl(pipe, FIONREAD, &count) == 0 ? count : 0;
}

}  // namespace

LogFolder::LogFolder(Path folder)
    : path_(std::move(folder)),
      folder_(path_.empty() ? ScopedFd() : open_file(path_, O_PATH | O_DIRECTORY)) {}

ScopedFd LogFolder::open(const Attempt& who, std::optional<int> rank) const {
  if (!folder_) return {};
  const std::string name =
      fmt::format("{}.attempt-{}.log", rank ? name_of_rank(who.task, *rank) : who.task, who.number);
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (rank ? O_APPEND : O_TRUNC);
  return ScopedFd(
      checked(openat(folder_.get(), name.c_str(), flags, 0666), "create", (path_ / name).native()));
}

void append_to_log(ScopedFd& log, std::string_view bytes, Recorder& recorder) {
  try {
    if (log) write_all(log.get(), bytes, "a task's log");
  } catch (const SystemError& error) {
    const bool is_full = error.code() == ENOSPC || error.code() == EDQUOT;
    recorder.record(Limitation{.text = error.what(),
                               .cause = is_full ? Limitation::Cause::full_disk : Limitation::Cause::other});
    log.reset();
  }
}

TaskOutput::TaskOutput(EventLoop& loop, Recorder& recorder, const std::string& task)
    : loop_(loop), recorder_(recorder), prefix_("[" + task + "]: ") {}

void TaskOutput::open(ScopedFd pipe, ScopedFd log, Listener listener) {
  pipe_ = std::move(pipe);
  log_ = std::move(log);
  listener_ = std::move(listener);
  set_nonblocking(pipe_.get());
}

void TaskOutput::open_copy(ScopedFd log, Listener listener) {
  prefix_.clear();
  log_ = std::move(log);
  listener_ = std::move(listener);
}

void TaskOutput::add(std::string_view bytes) {
  append_to_log(log_, bytes, recorder_);
  listener_.on_bytes();
  take(bytes);
}

void TaskOutput::set_paused(bool paused) {
  if (paused || !pipe_) {
    watch_ = {};
  } else if (!watch_) {
    watch_ = loop_.on_readable(pipe_.get(), [this] {
      if (!recorder_.is_congested()) read_once();
    });
  }
}

bool TaskOutput::is_caught_up() const {
  return line_length(unread_) == unread_.size() && unread_bytes(pipe_.get()) == 0;
}

size_t TaskOutput::read_once() {
  std::array<char, 65536> buffer;
  const ssize_t count = read(pipe_.get(), buffer.data(), buffer.size());
  if (count < 0) return 0;
  if (count == 0) {
    watch_ = {};
    pipe_.reset();
    log_.reset();
    drain();
    return 0;
  }
  add({buffer.data(), static_cast<size_t>(count)});
  return count;
}

void TaskOutput::take(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t length = line_length(bytes);
    const size_t room = max_line_bytes - unfinished_.size();
    if (length == bytes.size() && length <= room) {
      unfinished_ += bytes;
      unread_ = {};
      return;
    }
    std::string_view line = bytes.substr(0, std::min(length, room));
    const char ending = length <= room ? bytes[length] : '\n';
    bytes.remove_prefix(length <= room ? length + 1 : room);
    unread_ = bytes;
    const std::string whole = unfinished_.empty() ? "" : std::exchange(unfinished_, {}).append(line);
    if (!whole.empty()) line = whole;
    const size_t known = std::exchange(passed_on_, 0);
    if (line.size() > known || (line.empty() && ending == '\n' && !after_return_)) end_line(line);
    after_return_ = ending == '\r';
  }
}

void TaskOutput::end_line(std::string_view line) {
  static std::string text;  // Shared by all tasks, so that an idle one holds no buffer.
  text.clear();
  append_printable(text, line);
  if (!prefix_.empty()) recorder_.echo(prefix_, text);
  if (!text.empty()) {
    if (last_lines_.size() < kept_lines) last_lines_.emplace_back();
    last_lines_[lines_seen_++ % kept_lines].assign(text, 0, kept_line_bytes);
  }
  traceback_.on_line(text);
  listener_.on_line(text);
}

std::vector<std::string> TaskOutput::last_lines() const {
  std::vector<std::string> lines = last_lines_;
  if (lines_seen_ > kept_lines)
    std::rotate(lines.begin(), lines.begin() + static_cast<int>(lines_seen_ % kept_lines), lines.end());
  return lines;
}

void TaskOutput::catch_up() {
  // No more than is there now, for a descendant may be writing still.
  for (size_t left = unread_bytes(pipe_.get()); left > 0;) {
    const size_t count = read_once();
    left -= count == 0 ? left : std::min(left, count);
  }
  // A bar's line ends only when the next is drawn.
  if (after_return_ && std::exchange(passed_on_, unfinished_.size()) < unfinished_.size())
    end_line(std::string(unfinished_));
}

void TaskOutput::drain() {
  catch_up();
  const std::string rest = std::exchange(unfinished_, {});
  if (rest.size() > std::exchange(passed_on_, 0)) end_line(rest);
}

}  // namespace derail
