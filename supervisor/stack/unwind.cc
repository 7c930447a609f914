#include "derail/supervisor/stack/unwind.h"

#include <libunwind.h>

#include <algorithm>

#include "derail/core/error.h"

// Exported for remote unwinders, but declared in no installed header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace derail {
namespace {

struct Walk {
  AddressSpace& space;
  std::array<uint64_t, Registers::dwarf_count> registers;
  bool lacked_index = false;
};

// The start of .eh_frame_hdr, in the one encoding that linkers use. A sorted table of pairs follows.
struct UnwindIndex {
  std::array<uint8_t, 4> encoding;
  int32_t frames;
  uint32_t count;
};
constexpr std::array<uint8_t, 4> usual_encoding = {1, 0x1b, 0x03, 0x3b};

int find_procedure(unw_addr_space_t unwind_space, unw_word_t address, unw_proc_info_t* info, int need_info,
                   void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  const Module* module = walk.space.module_at(address);
  const auto index = module != nullptr ? walk.space.read<UnwindIndex>(module->unwind_index) : std::nullopt;
  int result = -UNW_ENOINFO;
  if (module != nullptr && index && index->encoding == usual_encoding) {
    unw_dyn_info_t table{};
    table.start_ip = walk.space.mapping_at(address)->start;
    table.end_ip = walk.space.mapping_at(address)->end;
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.u.rti.segbase = module->unwind_index;
    table.u.rti.table_data = module->unwind_index + sizeof(UnwindIndex);
    table.u.rti.table_len = index->count * (2 * sizeof(int32_t)) / sizeof(unw_word_t);
    result = UNW_OBJ(dwarf_search_unwind_table)(unwind_space, address, &table, info, need_info, argument);
  }
  walk.lacked_index = walk.lacked_index || (result < 0 && module != nullptr);
  return result;
}

int read_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write,
                void* argument) {
  const auto word = static_cast<Walk*>(argument)->space.read<unw_word_t>(address);
  if (write != 0 || !word) return -UNW_EINVAL;
  *value = *word;
  return 0;
}

int read_register(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write,
                  void* argument) {
  const auto& registers = static_cast<Walk*>(argument)->registers;
  if (write != 0 || number < 0 || number >= std::ssize(registers)) return -UNW_EBADREG;
  *value = registers[number];
  return 0;
}

unw_addr_space_t make_unwind_space() {
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_procedure;
  accessors.access_mem = read_memory;
  accessors.access_reg = read_register;
  accessors.put_unwind_info = [](auto...) {};
  accessors.get_dyn_info_list_addr = [](auto...) -> int { return -UNW_ENOINFO; };
  accessors.access_fpreg = [](auto...) -> int { return -UNW_EBADREG; };
  unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
  if (space == nullptr) throw Error("libunwind could not start");
  unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
  return space;
}

bool is_code(const AddressSpace& space, uint64_t address) {
  const proc::Mapping* mapping = space.mapping_at(address);
  return mapping != nullptr && mapping->executable;
}

}  // namespace

bool FrameCollector::add(uint64_t instruction, uint64_t stack) {
  // Past the last frame that has unwind information, an unwinder guesses. Do not show its rubbish.
  if (!is_code(space_, instruction)) return false;
  const bool is_return_address = !frames_.empty() && !frames_.back().returns_from_signal;
  if (is_return_address && stack != 0 && stack == frames_.back().stack &&
      instruction - 1 == frames_.back().address)
    return false;
  const bool returns_from_signal =
      space_.read_bytes(instruction, Registers::signal_return_code.size()) == Registers::signal_return_code;
  if (frames_.size() == inner_frames + 2 * outer_frames) {
    frames_.erase(frames_.begin() + inner_frames, frames_.end() - outer_frames);
  }
  frames_.push_back(
      {instruction - (is_return_address && !returns_from_signal ? 1 : 0), stack, returns_from_signal});
  return ++depth_ < max_depth;
}

std::vector<RawFrame> FrameCollector::finish() {
  if (frames_.size() > inner_frames + outer_frames)
    frames_.erase(frames_.begin() + inner_frames, frames_.end() - outer_frames);
  if (depth_ > std::ssize(frames_)) frames_[inner_frames - 1].omitted_after = depth_ - std::ssize(frames_);
  return std::move(frames_);
}

Unwinder::Unwinder(AddressSpace& space) : space_(space), unwind_space_(make_unwind_space()) {}

Unwinder::~Unwinder() { unw_destroy_addr_space(unwind_space_); }

std::vector<RawFrame> Unwinder::unwind(Registers registers) {
  // After a call through a bad pointer there is no code to unwind, but the caller is on top of the stack.
  const RawFrame nowhere{registers.instruction(), registers.stack()};
  const bool is_lost = !is_code(space_, nowhere.address);
  if (is_lost)
    registers.jump(space_.read<uint64_t>(nowhere.stack).value_or(1) - 1, nowhere.stack + sizeof(uint64_t));

  Walk walk{space_, registers.in_dwarf_order()};
  FrameCollector indexed(space_);
  unw_cursor_t cursor;
  for (bool more = unw_init_remote(&cursor, unwind_space_, &walk) == 0; more;) {
    unw_word_t instruction = 0;
    unw_word_t stack = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &instruction);
    unw_get_reg(&cursor, UNW_REG_SP, &stack);
    more = indexed.add(instruction, stack) && unw_step(&cursor) > 0;
  }
  FrameCollector searched(space_);
  if (walk.lacked_index) unwind_with_libdw(space_, registers, searched);
  std::vector<RawFrame> frames = (searched.depth() > indexed.depth() ? searched : indexed).finish();
  if (is_lost) frames.insert(frames.begin(), nowhere);
  return frames;
}

}  // namespace derail
