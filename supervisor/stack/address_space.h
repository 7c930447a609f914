// A stopped process's memory and loaded modules. What is read is cached, so the process must stay stopped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "derail/core/descriptor.h"
#include "derail/supervisor/process/proc.h"

namespace derail {

// A program or a shared library.
struct Module {
  std::string name;  // Its path when it was mapped.
  Path file;         // Where it can be opened now. Empty if nowhere.
  uint64_t inode = 0;
  uint64_t bias = 0;          // An address in the process, minus the one in the file.
  uint64_t unwind_index = 0;  // The address of its .eh_frame_hdr, or 0.
};

class AddressSpace {
 public:
  // Under Yama only the tracer may open this, but it may then hand it on. Not valid if it was refused.
  static ScopedFd open_memory(pid_t thread);

  AddressSpace(pid_t thread, ScopedFd memory);
  // It has no mappings and no modules, which take long to read.
  explicit AddressSpace(ScopedFd memory) : thread_(0), memory_(std::move(memory)) {}

  pid_t thread() const { return thread_; }
  const std::vector<proc::Mapping>& mappings() const { return mappings_; }
  const proc::Mapping* mapping_at(uint64_t address) const;
  const Module* module_at(uint64_t address);

  // Shorter than `size` where the memory ends.
  std::string read_bytes(uint64_t address, size_t size);

  template <typename Value>
  std::optional<Value> read(uint64_t address) {
    Value value;
    if (copy(address, reinterpret_cast<char*>(&value), sizeof(value)) != sizeof(value)) return std::nullopt;
    return value;
  }

 private:
  size_t copy(uint64_t address, char* out, size_t size);
  std::optional<Module> read_module(const proc::Mapping& first);

  pid_t thread_;
  ScopedFd memory_;
  std::vector<proc::Mapping> mappings_;
  std::unordered_map<uint64_t, std::string> pages_;
  std::map<const proc::Mapping*, std::optional<Module>> modules_;
};

}  // namespace derail
