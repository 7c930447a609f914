#include "derail/cli/terminal.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "derail/core/text.h"

namespace derail::cli {
namespace {

void write_to(int stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(stream, text.data(), text.size()));
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (pollfd room{stream, POLLOUT, 0}; errno == EAGAIN) {  // Some CI runners hand out such pipes.
      poll(&room, 1, -1);
    } else {
      return;
    }
  }
}

}  // namespace

bool is_a_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || kind != std::string_view("dumb"));
}

std::string paint(std::string_view text, Colour colour) {
  static const bool is_wanted = [] {
    const char* no_colour = std::getenv("NO_COLOR");
    return is_a_terminal() && (no_colour == nullptr || *no_colour == '\0');
  }();
  constexpr std::array codes = {"1;32", "1;31", "1;33", "1"};
  return is_wanted ? fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<size_t>(colour)], text)
                   : std::string(text);
}

void print(std::string_view text) { write_to(STDOUT_FILENO, text); }

void print_heading(std::string_view name, std::string_view stage) {
  print(paint(printable(fmt::format("== {}: {}", name, stage)), Colour::bold) + '\n');
}

void print_error(std::string_view message) {
  write_to(STDERR_FILENO, fmt::format("derail: {}\n", printable(message)));
}

}  // namespace derail::cli
