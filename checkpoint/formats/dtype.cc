#include "derail/checkpoint/formats/dtype.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "derail/checkpoint/formats/errors.h"

namespace derail::formats {
namespace {

template <typename Number>
double decode_native(const char* bytes) {
  Number value;
  std::memcpy(&value, bytes, sizeof(value));
  return static_cast<double>(value);
}

// Which bit patterns of a small floating-point type are no numbers.
enum class Specials { ieee, all_ones_is_nan, minus_zero_is_nan, none };

template <int exponent_bits, int fraction_bits, int bias, Specials specials>
double decode_small(const char* bytes) {
  constexpr int magnitude_bits = exponent_bits + fraction_bits;
  unsigned bits = 0;
  std::memcpy(&bits, bytes, (magnitude_bits + 7) / 8);
  const unsigned magnitude = bits & ((1U << magnitude_bits) - 1);
  const unsigned fraction = bits & ((1U << fraction_bits) - 1);
  const int exponent = static_cast<int>(magnitude >> fraction_bits);
  const double sign = bits == magnitude ? 1 : -1;
  if (specials == Specials::ieee && exponent == (1 << exponent_bits) - 1)
    return fraction == 0 ? sign * INFINITY : NAN;
  if (specials == Specials::all_ones_is_nan && magnitude == (1U << magnitude_bits) - 1) return NAN;
  if (specials == Specials::minus_zero_is_nan && magnitude == 0 && sign < 0) return NAN;
  return sign * (exponent == 0
                     ? std::ldexp(fraction, 1 - bias - fraction_bits)
                     : std::ldexp(fraction + (1U << fraction_bits), exponent - bias - fraction_bits));
}

double decode_power_of_two(const char* bytes) {
  const auto exponent = static_cast<unsigned char>(*bytes);
  return exponent == UINT8_MAX ? NAN : std::ldexp(1.0, exponent - 127);
}

const std::vector<Dtype>& dtypes() {
  using enum Dtype::Kind;
  using enum Specials;
  static const std::vector<Dtype> all = {
      {"float32", 4, real, decode_native<float>},
      {"float64", 8, real, decode_native<double>},
      {"float16", 2, real, decode_small<5, 10, 15, ieee>},
      {"bfloat16", 2, real, decode_small<8, 7, 127, ieee>},
      {"bool", 1, signed_integer, decode_native<uint8_t>},
      {"int8", 1, signed_integer, decode_native<int8_t>},
      {"int16", 2, signed_integer, decode_native<int16_t>},
      {"int32", 4, signed_integer, decode_native<int32_t>},
      {"int64", 8, signed_integer, decode_native<int64_t>},
      {"uint8", 1, unsigned_integer, decode_native<uint8_t>},
      {"uint16", 2, unsigned_integer, decode_native<uint16_t>},
      {"uint32", 4, unsigned_integer, decode_native<uint32_t>},
      {"uint64", 8, unsigned_integer, decode_native<uint64_t>},
      {"complex32", 4, complex, decode_small<5, 10, 15, ieee>},
      {"complex64", 8, complex, decode_native<float>},
      {"complex128", 16, complex, decode_native<double>},
      {"float8_e5m2", 1, real, decode_small<5, 2, 15, ieee>},
      {"float8_e4m3", 1, real, decode_small<4, 3, 7, ieee>},
      {"float8_e3m4", 1, real, decode_small<3, 4, 3, ieee>},
      {"float8_e4m3fn", 1, real, decode_small<4, 3, 7, all_ones_is_nan>},
      {"float8_e4m3fnuz", 1, real, decode_small<4, 3, 8, minus_zero_is_nan>},
      {"float8_e4m3b11fnuz", 1, real, decode_small<4, 3, 11, minus_zero_is_nan>},
      {"float8_e5m2fnuz", 1, real, decode_small<5, 2, 16, minus_zero_is_nan>},
      {"float8_e5m3fnu", 1, real, decode_small<5, 3, 15, all_ones_is_nan>},
      {"float8_e8m0fnu", 1, real, decode_power_of_two},
      {"float6_e2m3fn", 1, real, decode_small<2, 3, 1, none>},
      {"float6_e3m2fn", 1, real, decode_small<3, 2, 3, none>},
      {"float4_e2m1fn", 1, real, decode_small<2, 1, 1, none>},
      {"qint8", 1, signed_integer, decode_native<int8_t>},
      {"quint8", 1, signed_integer, decode_native<uint8_t>},
      {"qint16", 2, signed_integer, decode_native<int16_t>},
      {"quint16", 2, signed_integer, decode_native<uint16_t>},
      {"qint32", 4, signed_integer, decode_native<int32_t>},
      {"bits16", 2, other}};
  return all;
}

// Types of up to eight bits, with one or several numbers in a byte.
bool is_packed(std::string_view name) {
  const size_t bits = name.find_first_of("1234567");
  const std::string_view stem = name.substr(0, bits);
  return name == "bits8" || name == "float4_e2m1fn_x2" ||
         (bits != std::string_view::npos &&
          (stem == "int" || stem == "uint" || stem == "quint" || stem == "bits") &&
          (name.size() == bits + 1 || name[bits + 1] == 'x'));
}

}  // namespace

std::optional<Dtype> find_dtype(std::string_view name) {
  for (const Dtype& dtype : dtypes()) {
    if (dtype.name == name) return dtype;
  }
  return is_packed(name) ? std::optional(opaque_dtype(std::string(name), 1)) : std::nullopt;
}

Dtype dtype_named(std::string_view name) {
  if (std::optional<Dtype> dtype = find_dtype(name)) return std::move(*dtype);
  throw Unsupported("derail does not know the element type " + std::string(name.substr(0, 100)));
}

Dtype opaque_dtype(std::string name, size_t width) { return {std::move(name), width, Dtype::Kind::other}; }

Dtype void_dtype(size_t width) {
  return width == 2 ? dtype_named("bfloat16") : opaque_dtype("void" + std::to_string(8 * width), width);
}

}  // namespace derail::formats
