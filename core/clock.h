// Time, and how it is written in files and messages.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace derail {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

// Reads "250ms", "5s", "2m", "1h30m" or a bare number of seconds. At most a year.
std::optional<Duration> parse_duration(std::string_view text);

// Three digits or so, for people: "250 ms", "1.5 s".
std::string format_duration(Duration duration);

inline double seconds_in(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

timespec to_timespec(Duration duration);
inline int64_t nanoseconds_of(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

}  // namespace derail
