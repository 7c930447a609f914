// Writing to the terminal. A stream that is closed or full is not an error.
#pragma once

#include <string>
#include <string_view>

namespace derail::cli {

enum class Colour { green, red, yellow, bold };

// Whether standard output is one that obeys escape sequences.
bool is_a_terminal();

// Plain unless it is, and NO_COLOR is not set.
std::string paint(std::string_view text, Colour colour);

void print(std::string_view text);
void print_heading(std::string_view name, std::string_view stage);
void print_error(std::string_view message);

}  // namespace derail::cli
