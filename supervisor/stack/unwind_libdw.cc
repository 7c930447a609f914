#include <elfutils/libdwfl.h>

#include <memory>

#include "derail/supervisor/stack/unwind.h"

namespace derail {
namespace {

struct LibdwWalk {
  AddressSpace& space;
  const Registers& registers;
};

pid_t next_thread(Dwfl* /*session*/, void* argument, void** thread_argument) {
  if (*thread_argument != nullptr) return 0;
  *thread_argument = argument;
  return static_cast<LibdwWalk*>(argument)->space.thread();
}

bool read_memory(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* value, void* argument) {
  const auto word = static_cast<LibdwWalk*>(argument)->space.read<Dwarf_Word>(address);
  *value = word.value_or(0);
  return word.has_value();
}

bool set_registers(Dwfl_Thread* thread, void* argument) {
  const auto registers = static_cast<LibdwWalk*>(argument)->registers.in_dwarf_order();
  return dwfl_thread_state_registers(thread, 0, registers.size(), registers.data());
}

int collect(Dwfl_Frame* frame, void* argument) {
  Dwarf_Addr instruction = 0;
  const bool more = dwfl_frame_pc(frame, &instruction, nullptr) &&
                    static_cast<FrameCollector*>(argument)->add(instruction, 0);
  return more ? DWARF_CB_OK : DWARF_CB_ABORT;
}

}  // namespace

void unwind_with_libdw(AddressSpace& space, const Registers& registers, FrameCollector& frames) {
  static const Dwfl_Callbacks files = {dwfl_linux_proc_find_elf, dwfl_standard_find_debuginfo};
  static const Dwfl_Thread_Callbacks threads = {next_thread, nullptr, read_memory, set_registers};
  LibdwWalk walk{space, registers};
  const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&files), dwfl_end);
  if (session && dwfl_linux_proc_report(session.get(), space.thread()) == 0 &&
      dwfl_report_end(session.get(), nullptr, nullptr) == 0 &&
      dwfl_attach_state(session.get(), nullptr, space.thread(), &threads, &walk)) {
    dwfl_getthread_frames(session.get(), space.thread(), collect, &frames);
  }
}

}  // namespace derail
