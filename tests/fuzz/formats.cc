#include "formats.h"

#include <algorithm>

#include "derail/checkpoint/compare/tree_diff.h"
#include "derail/checkpoint/formats/document.h"

namespace derail::fuzz {
namespace {

constexpr uint64_t most_array_bytes = uint64_t{1} << 22;  // A few bytes can describe a GiB of repeats.

uint64_t array_bytes(const formats::Value& value) {
  uint64_t bytes = value.array ? value.array->bytes.size() : 0;
  for (const formats::Entry& entry : value.entries) bytes += array_bytes(entry.value);
  return bytes;
}

formats::Document read(const std::string& name, std::string_view input, const std::string& part) {
  if (!part.empty() && input.size() >= 2) {
    const size_t size = std::min<size_t>(
        static_cast<uint8_t>(input[0]) + 256 * static_cast<uint8_t>(input[1]), input.size() - 2);
    write_input(part, input.substr(2 + size));
    input = input.substr(2, size);
  }
  return formats::read_document(write_input(name, input));
}

}  // namespace

// Reading a file only lists its values. Comparing is what reads them.
void try_format(const std::string& name, std::string_view input, const std::string& part) {
  const formats::Document document = read(name, input, part);
  if (document.problem != formats::Document::Problem::none || array_bytes(document.root) > most_array_bytes)
    return;
  try {
    const formats::Value copy = document.root;
    compare_trees(document.root, copy, {}, [](const ComparedValue& leaf, const formats::Value*) {
      require(leaf.likeness != Likeness::different, "a file equals itself");
    });
    std::string changed(input);
    if (!changed.empty()) changed[changed.size() * 3 / 4] ^= 1;
    const formats::Document other = read(part.empty() ? "other-" + name : name, changed, part);
    compare_trees(document.root, other.root, {0.1, {"x"}},
                  [](const ComparedValue&, const formats::Value*) {});
  } catch (const formats::Damaged&) {
    return;
  }
}

}  // namespace derail::fuzz
