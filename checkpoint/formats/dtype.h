// The element types of arrays. They go by the names that NumPy, PyTorch and JAX share.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace derail::formats {

struct Dtype {
  enum class Kind { signed_integer, unsigned_integer, real, complex, other };

  std::string name = "uint8";
  size_t width = 1;
  Kind kind = Kind::unsigned_integer;
  double (*decode)(const char*) = nullptr;  // One number, or one half of a complex one.

  bool operator==(const Dtype& other) const { return name == other.name && width == other.width; }
};

std::optional<Dtype> find_dtype(std::string_view name);

// Throws Unsupported if there is none.
Dtype dtype_named(std::string_view name);

// Its elements are equal only if their bytes are.
Dtype opaque_dtype(std::string name, size_t width);

// NumPy and HDF5 store the types of ml_dtypes as plain bytes. Two of those are taken for bfloat16.
Dtype void_dtype(size_t width);

}  // namespace derail::formats
