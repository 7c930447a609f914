#include "derail/checkpoint/state.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <memory>

#include "derail/core/descriptor.h"

namespace derail {
namespace {

// In small pages, the kernel takes several times as long to map new memory as it takes to fill it.
void make_room(std::string& buffer, size_t size) {
  if (size <= buffer.capacity()) return;
  buffer.clear();
  buffer.reserve(size);
  constexpr size_t huge_page = size_t{2} << 20;
  void* start = buffer.data();
  if (std::align(huge_page, huge_page, start, size) != nullptr)
    madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
}

}  // namespace

void Snapshot::detach(Snapshot earlier) {
  copies = std::move(earlier.copies);
  copies.resize(tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    make_room(copies[index], tensors[index].bytes.size());
    tensors[index].bytes = copies[index].assign(tensors[index].bytes);
  }
}

void State::insert(const std::string& name, Entry entry) {
  if (name == "__metadata__" || !entries_.emplace(name, std::move(entry)).second) {
    throw Error(fmt::format("the name '{}' is already taken in this state", name));
  }
}

void State::add(const std::string& name, ElementType type, Shape shape, std::span<char> bytes) {
  if (byte_count(type, shape) != bytes.size()) {
    throw Error(fmt::format("'{}' has {} bytes, which is not {}", name, bytes.size(), describe(type, shape)));
  }
  insert(name, {type, std::move(shape), bytes});
}

void State::add_encoded(const std::string& name, std::function<std::string()> encode,
                        std::function<void(const std::string&)> decode) {
  insert(name, {.encode = std::move(encode), .decode = std::move(decode)});
}

Snapshot State::snapshot() const {
  Snapshot snapshot;
  for (const auto& [name, entry] : entries_) {
    if (entry.encode) {
      const std::string& bytes = snapshot.encoded.emplace_back(entry.encode());
      snapshot.tensors.push_back({name, ElementType::u8, {static_cast<int64_t>(bytes.size())}, bytes});
    } else {
      snapshot.tensors.push_back({name, entry.type, entry.shape, {entry.bytes.data(), entry.bytes.size()}});
    }
  }
  return snapshot;
}

std::map<std::string, StoredTensor> State::fitting_index(int fd, const Path& file) const {
  auto index = read_safetensors_index(fd, file);
  const auto mismatch = [&](const std::string& cause) {
    return StateMismatch(fmt::format("{} holds another model's state: {}", file.native(), cause));
  };
  for (const auto& [name, entry] : entries_) {
    const auto found = index.find(name);
    if (found == index.end()) throw mismatch(fmt::format("it lacks '{}'", name));
    const StoredTensor& stored = found->second;
    if (stored.type != entry.type || (!entry.decode && stored.shape != entry.shape)) {
      throw mismatch(fmt::format("'{}' is {} there and {} here", name, describe(stored.type, stored.shape),
                                 describe(entry.type, entry.shape)));
    }
  }
  for (const auto& [name, stored] : index) {
    if (!entries_.contains(name)) throw mismatch(fmt::format("this model has no '{}'", name));
  }
  return index;
}

void State::check_fits(const Path& file) const { fitting_index(open_file(file, O_RDONLY).get(), file); }

void State::load(const Path& file) const {
  const ScopedFd fd = open_file(file, O_RDONLY);
  for (const auto& [name, stored] : fitting_index(fd.get(), file)) {
    const Entry& entry = entries_.at(name);
    std::string encoded(entry.decode ? stored.bytes : 0, '\0');
    const std::span<char> destination = entry.decode ? std::span<char>(encoded) : entry.bytes;
    if (read_at(fd.get(), destination, static_cast<off_t>(stored.offset), file.native()) != stored.bytes) {
      throw Error(file.native() + " shrank while it was being read");
    }
    if (entry.decode) entry.decode(encoded);
  }
}

}  // namespace derail
