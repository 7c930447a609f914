// Element types, and the description of a tensor in a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace derail {

enum class ElementType { boolean, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64 };

using Shape = std::vector<int64_t>;

size_t size_of(ElementType type);
std::string_view name_of(ElementType type);  // As safetensors spells it: "F32".
std::optional<ElementType> parse_element_type(std::string_view name);

// No value if a dimension is negative or the product overflows.
std::optional<uint64_t> byte_count(ElementType type, const Shape& shape);

std::string describe(ElementType type, const Shape& shape);  // "F32[3, 4]"

template <typename Number>
constexpr ElementType element_type_of() {
  using enum ElementType;
  static_assert(std::is_arithmetic_v<Number> && sizeof(Number) <= 8);
  if (std::is_same_v<Number, bool>) return boolean;
  if (std::is_floating_point_v<Number>) return sizeof(Number) == 4 ? f32 : f64;
  if (sizeof(Number) == 1) return std::is_signed_v<Number> ? i8 : u8;
  if (sizeof(Number) == 2) return std::is_signed_v<Number> ? i16 : u16;
  if (sizeof(Number) == 4) return std::is_signed_v<Number> ? i32 : u32;
  return std::is_signed_v<Number> ? i64 : u64;
}

struct StoredTensor {
  ElementType type = ElementType::u8;
  Shape shape;
  uint64_t offset = 0;  // From the start of the file.
  uint64_t bytes = 0;
};

}  // namespace derail
