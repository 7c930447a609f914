#include "derail/checkpoint/formats/reader.h"

#include <algorithm>

namespace derail::formats {
namespace {

constexpr uint64_t most_memory = uint64_t{256} << 20;
constexpr uint64_t most_work = 8 * most_memory;
constexpr uint64_t most_inflation = 1100;  // Deflate reaches 1032.
constexpr uint64_t spare_bytes = uint64_t{1} << 30;
constexpr int most_nesting = 8;

[[noreturn]] void refuse_for_memory() { throw TooLarge("it would take more than 256 MiB of memory"); }

// A name repeats those above it, and tensors can share a storage and repeat its elements.
struct WalkCost {
  uint64_t name_bytes_left;
  uint64_t array_bytes_left;

  void add(const Value& value, size_t name_size) {
    if (__builtin_sub_overflow(name_bytes_left, name_size, &name_bytes_left)) refuse_for_memory();
    if (value.array && __builtin_sub_overflow(array_bytes_left, value.array->bytes.size(), &array_bytes_left))
      throw TooLarge("its tensors are more than 1100 times as large as the file");
    for (const Entry& entry : value.entries) add(entry.value, name_size + entry.key.text.size() + 1);
  }
};

}  // namespace

Bytes File::take_part(const std::string& sibling) const {
  std::optional<Bytes> found = siblings != nullptr ? siblings->find(sibling) : std::nullopt;
  if (!found) throw Damaged("its part " + sibling.substr(0, 255) + " is missing");
  parts->push_back(sibling);
  return std::move(*found);
}

std::vector<std::string> File::siblings_that(const std::function<bool(const std::string&)>& test) const {
  std::vector<std::string> names = siblings != nullptr ? siblings->names() : std::vector<std::string>();
  std::erase_if(names, std::not_fn(test));
  return names;
}

ReadContext::ReadContext(uint64_t file_size, std::vector<Path> pythons)
    : memory_left_(most_memory),
      scratch_left_(most_memory),
      work_left_(most_work),
      unpacked_left_(spare_bytes),
      pythons_(std::move(pythons)) {
  add_input(file_size);
}

void ReadContext::spend_memory(uint64_t bytes) {
  if (bytes > std::min(memory_left_, work_left_)) refuse_for_memory();
  memory_left_ -= bytes;
  work_left_ -= bytes;
}

void ReadContext::spend_scratch(uint64_t bytes) {
  if (bytes > std::min(scratch_left_, work_left_)) refuse_for_memory();
  scratch_left_ -= bytes;
  work_left_ -= bytes;
}

void ReadContext::spend_unpacked(uint64_t bytes) {
  if (bytes > unpacked_left_) throw TooLarge("it would unpack to more than 1100 times its size");
  unpacked_left_ -= bytes;
}

void ReadContext::add_input(uint64_t bytes) {
  if (nesting_ > 0) return;
  input_bytes_ += bytes;
  work_left_ += bytes;
  unpacked_left_ += most_inflation * bytes;
}

void ReadContext::check_size(const Value& root) const {
  WalkCost{most_memory, most_inflation * input_bytes_ + spare_bytes}.add(root, 0);
}

void ReadContext::leave_unexplained(std::string what, const Bytes& bytes) {
  if (bytes.empty()) return;
  spend_memory(2 * value_bytes);
  unexplained_.push_back(unknown_value(std::move(what), bytes));
}

void ReadContext::leave_gaps_unexplained(const std::string& what, const Bytes& bytes,
                                         std::vector<ByteRange> explained) {
  std::sort(explained.begin(), explained.end(),
            [](const ByteRange& left, const ByteRange& right) { return left.offset < right.offset; });
  uint64_t end = 0;
  for (const ByteRange& range : explained) {
    if (range.offset > end) leave_unexplained(what, bytes.slice(end, range.offset - end));
    end = std::max(end, range.offset + range.size);
  }
  leave_unexplained(what, bytes.from(end));
}

ReadContext::Nested::Nested(ReadContext& context) : context_(context) {
  if (context.nesting_ == most_nesting) throw TooLarge("it has files within files more than 8 deep");
  ++context.nesting_;
}

}  // namespace derail::formats
