#include "derail/supervisor/task/traceback.h"

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr std::string_view python_header = "Traceback (most recent call last):";
constexpr std::string_view terminate_header = "terminate called after throwing an instance of '";
constexpr std::string_view what_header = "  what():  ";
constexpr size_t max_frames = 200;
constexpr size_t max_text = 1000;

// A message may run over many lines, and frameworks print warnings as they shut down.
constexpr int most_lines_after = 60;
constexpr Duration longest_teardown = std::chrono::seconds(2);

}  // namespace

void TracebackReader::on_line(std::string_view line) {
  ++lines_since_;
  // Python prints these, from destructors and other threads, and goes on.
  const bool is_ignored = std::exchange(
      follows_notice_, line.starts_with("Exception ignored") || line.starts_with("Exception in thread"));
  if (line.starts_with(terminate_header) && line.ends_with('\'')) {
    line.remove_suffix(1);
    terminate_message_ = "uncaught " + std::string(line.substr(terminate_header.size(), max_text));
  } else if (line.starts_with(what_header) && !terminate_message_.empty() &&
             terminate_message_.size() < max_text) {
    terminate_message_ += ": " + std::string(line.substr(what_header.size(), max_text));
  } else if (line.ends_with(python_header) && line.size() < max_text && !is_ignored) {
    // In a chain of exceptions, the trouble began with the first.
    if (exception_.message.empty() || lines_since_ > 4) began_ = Clock::now();
    is_reading_ = true;
    prefix_ = line.substr(0, line.size() - python_header.size());
    exception_ = {};
  } else if (is_reading_) {
    on_traceback_line(line.starts_with(prefix_) ? line.substr(prefix_.size()) : line);
  }
}

void TracebackReader::on_traceback_line(std::string_view line) {
  static const Pattern place(
      R"re(^  File "(?P<file>.*)", line (?P<line>\d{1,9})(?:, in (?P<function>.*))?$)re");
  if (line.empty()) return;
  if (line[0] != ' ') {
    exception_.message = line.substr(0, max_text);
    std::reverse(exception_.frames.begin(), exception_.frames.end());
    is_reading_ = false;
    lines_since_ = 0;
  } else if (line = line.substr(0, max_text); auto parts = place.take_match(line)) {
    std::vector<Frame>& frames = exception_.frames;
    if (frames.size() == max_frames) frames.erase(frames.begin() + max_frames / 2);
    frames.push_back({.function = (*parts)["function"],
                      .file = (*parts)["file"],
                      .line = std::stoi((*parts)["line"]),
                      .language = Language::python});
  }
}

std::optional<std::pair<Exception, Clock::time_point>> TracebackReader::behind(ExitStatus status) const {
  // The interpreter exits with 1. Any other end has to follow closely, as when it is stopped on its way out.
  const bool fits = status.code == 1 || (!status.succeeded() && Clock::now() - began_ < longest_teardown);
  if (exception_.message.empty() || !fits || lines_since_ > most_lines_after) return std::nullopt;
  return std::pair(exception_, began_);
}

}  // namespace derail
