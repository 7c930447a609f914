#include "derail/supervisor/task/traceback.h"

#include <algorithm>

#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr std::string_view python_header = "Traceback (most recent call last):";
constexpr std::string_view group_header = "+ Exception Group ";
constexpr std::string_view terminate_header = "terminate called after throwing an instance of '";
constexpr std::string_view what_header = "  what():  ";
constexpr size_t max_frames = 200;
constexpr size_t max_text = 1000;

constexpr Duration longest_teardown = std::chrono::seconds(2);

bool reaches_top_level(const Exception& exception) {
  return !exception.frames.empty() && (exception.frames.back().function == "<module>" ||
                                       exception.frames.back().function == "_run_module_as_main");
}

}  // namespace

void TracebackReader::on_line(std::string_view line) {
  // Python prints these, from destructors and other threads, and goes on.
  const bool is_ignored = std::exchange(
      follows_notice_, line.starts_with("Exception ignored") || line.starts_with("Exception in thread"));
  if (line.starts_with("During handling of the above") || line.starts_with("The above exception was"))
    is_chained_ = true;
  if (line.starts_with(terminate_header) && line.substr(terminate_header.size()).ends_with('\'')) {
    line.remove_suffix(1);
    terminate_message_ = "uncaught " + std::string(line.substr(terminate_header.size(), max_text));
  } else if (line.starts_with(what_header) && !terminate_message_.empty() &&
             terminate_message_.size() < max_text) {
    terminate_message_ += ": " + std::string(line.substr(what_header.size(), max_text));
  } else if (line.ends_with(python_header) && line.size() < max_text && !is_ignored) {
    prefix_ = line.substr(0, line.size() - python_header.size());
    if (prefix_.ends_with(group_header))
      prefix_.replace(prefix_.size() - group_header.size(), group_header.size(), "| ");
    reading_ = {{}, std::exchange(is_chained_, false) && last_ ? last_->began : Clock::now()};
  } else if (reading_) {
    on_traceback_line(line.starts_with(prefix_) ? line.substr(prefix_.size()) : line);
  } else if (last_ && !line.empty()) {
    last_->exception.is_last_output = false;
    if (Clock::now() - last_->began > longest_teardown) last_.reset();
  }
}

void TracebackReader::on_traceback_line(std::string_view line) {
  static const Pattern place(
      R"re(^  File "(?P<file>.*)", line (?P<line>\d{1,9})(?:, in (?P<function>.*))?$)re");
  std::vector<Frame>& frames = reading_->exception.frames;
  line = line.substr(0, max_text);
  // Python does not indent its marks if a library has rewritten the frame.
  if (line.find_first_not_of("^~") == std::string_view::npos) return;
  if (line[0] == ' ') {
    auto parts = place.take_match(line);
    if (!parts) return;
    if (frames.size() == max_frames) frames.erase(frames.begin() + max_frames / 2);
    frames.push_back({.function = (*parts)["function"],
                      .file = (*parts)["file"],
                      .line = std::stoi((*parts)["line"]),
                      .language = Language::python});
    return;
  }
  reading_->exception.message = line;
  std::ranges::reverse(frames);
  // Once an exception has come out of the program's top level, what follows is from its clean-up.
  if (last_ && reaches_top_level(last_->exception) && !reaches_top_level(reading_->exception) &&
      reading_->began - last_->began < longest_teardown) {
    last_->exception.is_last_output = false;
    reading_.reset();
  } else {
    last_ = std::exchange(reading_, std::nullopt);
  }
}

std::optional<TracebackReader::Traceback> TracebackReader::behind(ExitStatus status) const {
  // The interpreter exits with 1. Any other end has to follow closely, as when it is stopped on its way out.
  const bool fits =
      last_ && (status.code == 1 || (!status.succeeded() && Clock::now() - last_->began < longest_teardown));
  return fits ? last_ : std::nullopt;
}

}  // namespace derail
