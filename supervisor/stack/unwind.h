// From a thread's registers to the addresses on its stack.
#pragma once

#include <vector>

#include "derail/supervisor/process/registers.h"
#include "derail/supervisor/stack/address_space.h"

struct unw_addr_space;

namespace derail {

struct RawFrame {
  uint64_t address = 0;  // Within the instruction that is running or calling.
  uint64_t stack = 0;    // 0 if not known.
  bool returns_from_signal = false;
  int64_t omitted_after = 0;
};

// Keeps both ends of a stack that is too deep to show.
class FrameCollector {
 public:
  static constexpr size_t inner_frames = 400;
  static constexpr size_t outer_frames = 100;
  static constexpr int64_t max_depth = 2'000'000;

  explicit FrameCollector(AddressSpace& space) : space_(space) {}

  // `instruction` is the program counter or a return address. False when the walk should end.
  bool add(uint64_t instruction, uint64_t stack);
  int64_t depth() const { return depth_; }
  std::vector<RawFrame> finish();

 private:
  AddressSpace& space_;
  std::vector<RawFrame> frames_;
  int64_t depth_ = 0;
};

class Unwinder {
 public:
  explicit Unwinder(AddressSpace& space);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  std::vector<RawFrame> unwind(Registers registers);

 private:
  AddressSpace& space_;
  unw_addr_space* unwind_space_;
};

// For code that libunwind has no index for: static programs, and those with only .debug_frame.
void unwind_with_libdw(AddressSpace& space, const Registers& registers, FrameCollector& frames);

}  // namespace derail
