// Where CPython keeps what a stack needs, for 64-bit builds with the GIL. The offsets were measured with
// offsetof() against each version's own headers, and do not change within a minor version.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace derail::python {

struct Layout {
  int minor = 0;

  uint64_t runtime_first_interpreter = 0;
  uint64_t interpreter_next = 0;
  uint64_t interpreter_first_thread = 0;

  uint64_t thread_id = 0;       // The pthread_t.
  uint64_t thread_frame = 0;    // 0 where the innermost frame hangs on the C frame.
  uint64_t thread_c_frame = 0;  // 0 where there are no C frames.
  uint64_t c_frame_frame = 0;
  uint64_t c_frame_previous = 0;

  uint64_t frame_previous = 0;
  uint64_t frame_code = 0;
  uint64_t frame_instruction = 0;
  uint64_t frame_entry_mark = 0;  // 3.11: `is_entry`. Later: `owner`.

  uint64_t code_file = 0;
  uint64_t code_name = 0;
  uint64_t code_first_line = 0;
  uint64_t code_line_table = 0;
  uint64_t code_instructions = 0;

  uint64_t ascii_text = 0;
  uint64_t other_text = 0;
};

inline constexpr uint64_t thread_next = 8;
inline constexpr uint64_t object_size = 16;  // Of strings and bytes alike.
inline constexpr uint64_t string_state = 32;
inline constexpr uint64_t bytes_data = 32;
inline constexpr uint8_t first_c_owner = 3;  // A frame with this owner or a higher one lies on the C stack.

// From 3.13 on, the runtime starts with a table of offsets. These are the places in that table.
inline constexpr uint64_t table_free_threaded = 16;
inline constexpr uint64_t table_first_interpreter = 40;
inline constexpr uint64_t table_interpreter_next = 64;
inline constexpr uint64_t table_first_thread = 72;

std::optional<Layout> layout_of(int minor);

// The line of the instruction with this index, or 0.
int line_at(int minor, std::string_view table, int first_line, int64_t instruction);

}  // namespace derail::python
