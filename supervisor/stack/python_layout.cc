#include "derail/supervisor/stack/python_layout.h"

namespace derail::python {
namespace {

// Pairs of a length in bytes and a signed change of line. -128 stands for no line.
int64_t line_in_pairs(std::string_view table, int64_t line, int64_t instruction) {
  for (int64_t end = 0; table.size() >= 2; table.remove_prefix(2)) {
    const auto change = static_cast<int8_t>(table[1]);
    if (change != INT8_MIN) line += change;
    end += static_cast<uint8_t>(table[0]);
    if (end > 2 * instruction) return change != INT8_MIN ? line : 0;
  }
  return 0;
}

// Six bits a byte, lowest first, with the sign in the lowest bit.
int signed_number(std::string_view bytes) {
  uint32_t value = 0;
  for (size_t index = 0; index < bytes.size() && index < 5; ++index) {
    value |= (bytes[index] & 0x3FU) << (6 * index);
    if ((bytes[index] & 0x40) == 0) break;
  }
  return static_cast<int>(value >> 1) * ((value & 1) != 0 ? -1 : 1);
}

// Each entry starts with a byte 1ffffnnn: its form, and one less than the number of its instructions.
int64_t line_in_locations(std::string_view table, int64_t line, int64_t instruction) {
  constexpr int same_line = 10;
  constexpr int first_long_form = 13;
  constexpr int no_line = 15;
  int64_t end = 0;
  for (size_t index = 0; index < table.size(); ++index) {
    if ((table[index] & 0x80) == 0) continue;
    const int form = table[index] >> 3 & 15;
    if (form >= same_line && form < first_long_form) line += form - same_line;
    if (form >= first_long_form && form != no_line) line += signed_number(table.substr(index + 1));
    end += (table[index] & 7) + 1;
    if (end > instruction) return form != no_line ? line : 0;
  }
  return 0;
}

}  // namespace

std::optional<Layout> layout_of(int minor) {
  // clang-format off
  switch (minor) {
    //                      runtime    thread       C frame  frame           code                     text
    case 10: return Layout{10, 32, 0, 8,  176, 24, 48, 0, 8,  24, 32, 96, 0,  104, 112, 40, 120, 0,   48, 72};
    case 11: return Layout{11, 40, 0, 16, 152, 0,  56, 8, 16, 48, 32, 56, 68, 112, 120, 72, 136, 184, 48, 72};
    case 12: return Layout{12, 40, 0, 72, 136, 0,  56, 0, 8,  8,  0,  56, 70, 112, 120, 68, 136, 192, 40, 56};
    case 13: return Layout{13, 0,  0, 0,  152, 72, 0,  0, 0,  8,  0,  56, 70, 112, 120, 68, 136, 200, 40, 56};
    case 14: return Layout{14, 0,  0, 0,  152, 72, 0,  0, 0,  8,  0,  56, 74, 112, 120, 68, 136, 208, 40, 56};
    case 15: return Layout{15, 0,  0, 0,  176, 72, 0,  0, 0,  8,  0,  56, 74, 112, 120, 68, 136, 208, 40, 56};
    default: return std::nullopt;
  }
  // clang-format on
}

int line_at(int minor, std::string_view table, int first_line, int64_t instruction) {
  if (instruction < 0) return first_line;
  // The table is a crashed program's memory, and may hold anything.
  const int64_t line = (minor == 10 ? line_in_pairs : line_in_locations)(table, first_line, instruction);
  return line > 0 && line <= INT32_MAX ? static_cast<int>(line) : 0;
}

}  // namespace derail::python
