// Python frames, read from a stopped CPython's memory. Nothing runs in that process, so it does not matter
// who holds the GIL.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "derail/supervisor/stack/python_layout.h"
#include "derail/supervisor/stack/symbols.h"

namespace derail {

// The frames that one native call of the interpreter is running, innermost first.
struct PythonCall {
  uint64_t anchor = 0;  // An address within that call's native frame, or 0.
  std::vector<Frame> frames;
};

// Where a process has its interpreter. That stays so until it executes another program.
struct PythonRuntime {
  std::string module;
  uint64_t address = 0;
  int minor = 0;  // Of the version, or 0 for an old one.
};

std::optional<PythonRuntime> find_python_runtime(AddressSpace& space, Symbolizer& symbolizer);

class PythonStacks {
 public:
  // For a process without Python, there are neither frames nor a note.
  PythonStacks(AddressSpace& space, const std::optional<PythonRuntime>& runtime);

  // Why there are no frames although the process has Python in it.
  const std::string& note() const { return note_; }

  // Innermost first.
  std::vector<PythonCall> calls_of(uint64_t thread_pointer);

  std::set<uint64_t> thread_pointers() const;

 private:
  void open(uint64_t runtime, int minor);
  uint64_t word(uint64_t address);
  std::string text(uint64_t object);
  std::optional<Frame> read_frame(uint64_t frame);
  void add_calls(uint64_t thread_state, std::vector<PythonCall>& calls);

  AddressSpace& space_;
  python::Layout layout_;
  std::string module_;
  std::multimap<uint64_t, uint64_t> thread_states_;  // By pthread_t. A thread has one for each interpreter.
  std::string note_;
};

}  // namespace derail
