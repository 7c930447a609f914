#include "derail/supervisor/stack/python.h"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>
#include <cstring>

namespace derail {
namespace {

// The lists may be damaged, or caught in the middle of a change.
constexpr int max_thread_states = 10000;
constexpr int max_depth = 1'000'000;
constexpr size_t inner_frames = 400;
constexpr size_t outer_frames = 100;
constexpr uint64_t max_text_length = 4096;
constexpr uint64_t max_table_bytes = uint64_t{4} << 20;

}  // namespace

std::optional<PythonRuntime> find_python_runtime(AddressSpace& space, Symbolizer& symbolizer) {
  bool is_program = true;
  for (const proc::Mapping& mapping : space.mappings()) {
    if (!mapping.executable || mapping.inode == 0) continue;
    const bool may_be_python =
        std::exchange(is_program, false) || Path(mapping.name).filename().native().starts_with("libpython");
    const Module* module = may_be_python ? space.module_at(mapping.start) : nullptr;
    if (module == nullptr || !symbolizer.address_of(*module, "Py_GetVersion")) continue;
    // Py_Version came with 3.11, and Py_NewRef with 3.10.
    const auto version = symbolizer.address_of(*module, "Py_Version");
    const int minor = version ? static_cast<int>(space.read<uint64_t>(*version).value_or(0) >> 16 & 0xFF)
                      : symbolizer.address_of(*module, "Py_NewRef") ? 10
                                                                    : 0;
    return PythonRuntime{module->name, symbolizer.address_of(*module, "_PyRuntime").value_or(0), minor};
  }
  return std::nullopt;
}

PythonStacks::PythonStacks(AddressSpace& space, const std::optional<PythonRuntime>& runtime) : space_(space) {
  if (!runtime) return;
  module_ = runtime->module;
  open(runtime->address, runtime->minor);
}

void PythonStacks::open(uint64_t runtime, int minor) {
  const auto layout = python::layout_of(minor);
  const bool has_table = runtime != 0 && minor >= 13;
  if (runtime == 0 || !layout || (has_table && word(runtime + python::table_free_threaded) != 0)) {
    note_ = fmt::format("no Python frames: derail reads CPython 3.10 to 3.15 with the GIL, and this is {}",
                        layout      ? "another build"
                        : minor > 0 ? fmt::format("3.{}", minor)
                                    : "older");
    return;
  }
  layout_ = *layout;
  if (has_table) {
    layout_.runtime_first_interpreter = word(runtime + python::table_first_interpreter);
    layout_.interpreter_next = word(runtime + python::table_interpreter_next);
    layout_.interpreter_first_thread = word(runtime + python::table_first_thread);
  }
  int budget = max_thread_states;
  for (uint64_t interpreter = word(runtime + layout_.runtime_first_interpreter);
       interpreter != 0 && budget-- > 0; interpreter = word(interpreter + layout_.interpreter_next)) {
    for (uint64_t state = word(interpreter + layout_.interpreter_first_thread); state != 0 && budget-- > 0;
         state = word(state + python::thread_next)) {
      thread_states_.emplace(word(state + layout_.thread_id), state);
    }
  }
}

uint64_t PythonStacks::word(uint64_t address) { return space_.read<uint64_t>(address).value_or(0); }

std::string PythonStacks::text(uint64_t object) {
  const uint64_t state = word(object + python::string_state);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state & 32) != 0;
  const bool is_ascii = (state & 64) != 0;
  const uint64_t length = word(object + python::object_size);
  if (!is_compact || length > max_text_length || (width != 1 && width != 2 && width != 4)) return "";
  const std::string bytes =
      space_.read_bytes(object + (is_ascii ? layout_.ascii_text : layout_.other_text), length * width);
  std::string result;
  for (size_t at = 0; at + width <= bytes.size(); at += width) {
    uint32_t code = 0;
    std::memcpy(&code, &bytes[at], width);
    boost::locale::utf::utf_traits<char>::encode(code, std::back_inserter(result));
  }
  return result;
}

std::optional<Frame> PythonStacks::read_frame(uint64_t frame) {
  const uint64_t code = word(frame + layout_.frame_code) & ~uint64_t{3};  // 3.14 tags the pointer.
  Frame result{.function = text(word(code + layout_.code_name)),
               .file = text(word(code + layout_.code_file)),
               .module = module_,
               .language = Language::python};
  if (result.function.empty()) return std::nullopt;
  const uint64_t place = word(frame + layout_.frame_instruction);
  const int64_t instruction = layout_.minor == 10
                                  ? static_cast<int32_t>(place)
                                  : static_cast<int64_t>(place - code - layout_.code_instructions) / 2;
  const uint64_t table = word(code + layout_.code_line_table);
  result.line =
      python::line_at(layout_.minor,
                      space_.read_bytes(table + python::bytes_data,
                                        std::min(word(table + python::object_size), max_table_bytes)),
                      static_cast<int>(word(code + layout_.code_first_line)), instruction);
  return result;
}

// Up to 3.11 each native call has a "C frame" on its stack, and from 3.12 on a frame of its own in the list.
void PythonStacks::add_calls(uint64_t thread_state, std::vector<PythonCall>& calls) {
  uint64_t c_frame = layout_.thread_c_frame != 0 ? word(thread_state + layout_.thread_c_frame) : 0;
  std::vector<uint64_t> chain;
  for (uint64_t frame = word(layout_.thread_frame != 0 ? thread_state + layout_.thread_frame
                                                       : c_frame + layout_.c_frame_frame);
       frame != 0 && std::ssize(chain) < max_depth; frame = word(frame + layout_.frame_previous)) {
    chain.push_back(frame);
  }
  PythonCall call;
  for (size_t index = 0; index < chain.size(); ++index) {
    const uint8_t mark = space_.read<uint8_t>(chain[index] + layout_.frame_entry_mark).value_or(0);
    const bool is_shim = layout_.minor >= 12 && mark >= python::first_c_owner;
    const bool is_shown = index < inner_frames || index + outer_frames >= chain.size();
    if (!is_shim && is_shown) {
      if (auto frame = read_frame(chain[index])) call.frames.push_back(std::move(*frame));
    } else if (!is_shim && (!call.frames.empty() || !calls.empty())) {
      ++(call.frames.empty() ? calls.back() : call).frames.back().omitted_after;
    }
    if (!is_shim && layout_.minor != 10 && (layout_.minor != 11 || mark == 0)) continue;
    call.anchor = is_shim ? chain[index] : std::exchange(c_frame, word(c_frame + layout_.c_frame_previous));
    if (!call.frames.empty()) calls.push_back(std::exchange(call, {}));
  }
  call.anchor = 0;
  if (!call.frames.empty()) calls.push_back(std::move(call));
}

std::set<uint64_t> PythonStacks::thread_pointers() const {
  std::set<uint64_t> pointers;
  for (const auto& [pointer, state] : thread_states_) pointers.insert(pointer);
  return pointers;
}

std::vector<PythonCall> PythonStacks::calls_of(uint64_t thread_pointer) {
  std::vector<PythonCall> calls;
  const auto [first, last] = thread_states_.equal_range(thread_pointer);
  for (auto state = first; state != last; ++state) add_calls(state->second, calls);
  return calls;
}

}  // namespace derail
