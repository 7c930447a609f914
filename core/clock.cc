#include "derail/core/clock.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "derail/core/text.h"

namespace derail {

std::optional<Duration> parse_duration(std::string_view text) {
  static const std::map<std::string, double> seconds_per_unit = {
      {"us", 1e-6},   {"ms", 1e-3},    {"s", 1},    {"sec", 1},     {"secs", 1},
      {"second", 1},  {"seconds", 1},  {"m", 60},   {"min", 60},    {"mins", 60},
      {"minute", 60}, {"minutes", 60}, {"h", 3600}, {"hour", 3600}, {"hours", 3600}};
  constexpr double year = 365 * 86400.0;
  double seconds = 0;
  text = trim(text);
  if (const auto bare = parse_number(text)) {
    seconds = *bare;
  } else {
    do {
      double amount = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), amount);
      if (error != std::errc() || amount < 0) return std::nullopt;
      text.remove_prefix(end - text.begin());
      const size_t unit_length = std::min(text.find_first_of("0123456789."), text.size());
      const auto unit = seconds_per_unit.find(lowercase(trim(text.substr(0, unit_length))));
      if (unit == seconds_per_unit.end()) return std::nullopt;
      seconds += amount * unit->second;
      text.remove_prefix(unit_length);
    } while (!text.empty());
  }
  if (!(seconds >= 0 && seconds <= year)) return std::nullopt;
  return from_seconds(seconds);
}

std::string format_duration(Duration duration) {
  const double seconds = seconds_in(duration);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1000);
  if (seconds < 120) return fmt::format("{:.3g} s", seconds);
  return fmt::format("{:.4g} min", seconds / 60);
}

timespec to_timespec(Duration duration) {
  duration = std::max(duration, Duration::zero());
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

}  // namespace derail
