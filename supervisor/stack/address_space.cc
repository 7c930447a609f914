#include "derail/supervisor/stack/address_space.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace derail {
namespace {

constexpr uint64_t page_size = 4096;
constexpr size_t max_cached_pages = 4096;
constexpr std::string_view deleted_suffix = " (deleted)";

}  // namespace

ScopedFd AddressSpace::open_memory(pid_t thread) {
  return ScopedFd(open(proc::path(thread, "mem").c_str(), O_RDONLY | O_CLOEXEC));
}

AddressSpace::AddressSpace(pid_t thread, ScopedFd memory)
    : thread_(thread), memory_(std::move(memory)), mappings_(proc::mappings(thread)) {}

size_t AddressSpace::copy(uint64_t address, char* out, size_t size) {
  size_t done = 0;
  while (done < size) {
    if (pages_.size() > max_cached_pages) pages_.clear();
    const uint64_t within = (address + done) % page_size;
    const auto [page, is_new] = pages_.try_emplace(address + done - within);
    std::string& bytes = page->second;
    if (is_new) {
      bytes.resize(page_size);
      if (pread(memory_.get(), bytes.data(), page_size, static_cast<off_t>(page->first)) != page_size)
        bytes.clear();
    }
    if (bytes.empty()) break;
    done += bytes.copy(out + done, size - done, within);
  }
  return done;
}

std::string AddressSpace::read_bytes(uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(copy(address, bytes.data(), size));
  return bytes;
}

const proc::Mapping* AddressSpace::mapping_at(uint64_t address) const {
  const auto found =
      std::partition_point(mappings_.begin(), mappings_.end(),
                           [&](const proc::Mapping& mapping) { return mapping.end <= address; });
  return found != mappings_.end() && found->start <= address ? &*found : nullptr;
}

// The headers are read from memory, which also works for the vDSO and for files that have been replaced.
std::optional<Module> AddressSpace::read_module(const proc::Mapping& first) {
  const auto header = read<Elf64_Ehdr>(first.start);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64) {
    return std::nullopt;
  }
  Module module{first.name, first.inode != 0 ? first.name : "", first.inode};
  std::optional<uint64_t> bias;
  for (int index = 0; index < header->e_phnum; ++index) {
    const auto segment = read<Elf64_Phdr>(first.start + header->e_phoff + index * sizeof(Elf64_Phdr));
    if (!segment) return std::nullopt;
    if (segment->p_type == PT_LOAD && !bias) bias = first.start - (segment->p_vaddr - segment->p_offset);
    if (segment->p_type == PT_GNU_EH_FRAME) module.unwind_index = segment->p_vaddr;
  }
  module.bias = bias.value_or(0);
  if (module.unwind_index != 0) module.unwind_index += module.bias;
  if (first.name.ends_with(deleted_suffix)) {
    std::error_code error;
    const Path program = proc::path(thread_, "exe");
    module.file = std::filesystem::read_symlink(program, error) == first.name ? program : "";
    module.name.resize(first.name.size() - deleted_suffix.size());
  }
  return module;
}

const Module* AddressSpace::module_at(uint64_t address) {
  const proc::Mapping* mapping = mapping_at(address);
  if (mapping == nullptr || mapping->name.empty()) return nullptr;
  const auto [entry, is_new] = modules_.try_emplace(mapping);
  if (is_new) {
    // Some linkers map a small file's first page once per segment, so take the lowest of a run.
    const proc::Mapping* first = nullptr;
    for (size_t index = mapping - mappings_.data() + 1; index-- > 0;) {
      const proc::Mapping& candidate = mappings_[index];
      const bool is_start = candidate.name == mapping->name && candidate.offset == 0;
      if (first != nullptr && !is_start) break;
      if (is_start) first = &candidate;
    }
    if (first != nullptr) entry->second = read_module(*first);
  }
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace derail
