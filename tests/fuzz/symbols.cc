// What is read from a crashed program: a symbol's name, and CPython's table of line numbers.
#include "derail/diagnosis/stack_match.h"
#include "derail/supervisor/stack/names.h"
#include "derail/supervisor/stack/python_layout.h"
#include "harness.h"

namespace derail::fuzz {

void try_input(std::string_view input) {
  Frame frame;
  name_frame(frame, input);
  require(frame.function.size() <= std::max(input.size(), frame.signature.size()),
          "a name only gets shorter");
  require(frame.function.empty() || stack_matches({frame}, {frame.function}), "a frame matches its own name");
  const int first_line = input.size() % 2 == 0 ? 1 : INT32_MAX;
  for (const int minor : {10, 11}) {
    for (const int64_t instruction : {int64_t{-1}, int64_t{20}, int64_t{INT32_MAX}, INT64_MAX / 2})
      require(python::line_at(minor, input, first_line, instruction) >= 0, "a line is not negative");
  }
}

}  // namespace derail::fuzz
