#include "derail/checkpoint/tensor.h"

#include <fmt/format.h>

#include <array>

namespace derail {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;
};

// In the order of ElementType.
constexpr auto facts = std::to_array<TypeFacts>({{"BOOL", 1},
                                                 {"U8", 1},
                                                 {"I8", 1},
                                                 {"U16", 2},
                                                 {"I16", 2},
                                                 {"U32", 4},
                                                 {"I32", 4},
                                                 {"U64", 8},
                                                 {"I64", 8},
                                                 {"F16", 2},
                                                 {"BF16", 2},
                                                 {"F32", 4},
                                                 {"F64", 8}});

}  // namespace

size_t size_of(ElementType type) { return facts[static_cast<size_t>(type)].size; }

std::string_view name_of(ElementType type) { return facts[static_cast<size_t>(type)].name; }

std::optional<ElementType> parse_element_type(std::string_view name) {
  for (size_t index = 0; index < facts.size(); ++index) {
    if (facts[index].name == name) return static_cast<ElementType>(index);
  }
  return std::nullopt;
}

std::optional<uint64_t> byte_count(ElementType type, const Shape& shape) {
  uint64_t bytes = size_of(type);
  for (const int64_t dimension : shape) {
    if (dimension < 0 || __builtin_mul_overflow(bytes, dimension, &bytes)) return std::nullopt;
  }
  return bytes;
}

std::string describe(ElementType type, const Shape& shape) {
  return fmt::format("{}[{}]", name_of(type), fmt::join(shape, ", "));
}

}  // namespace derail
