// Arrays. However a file lays one out, it is seen here in row-major order, little-endian and in one piece.
#pragma once

#include "derail/checkpoint/formats/bytes.h"
#include "derail/checkpoint/formats/dtype.h"
#include "derail/checkpoint/tensor.h"

namespace derail::formats {

inline constexpr size_t most_dimensions = 64;  // As in NumPy.

struct Array {
  Dtype dtype;
  Shape shape;
  Bytes bytes;
  std::string flags;  // What a framework keeps beside the values: "requires_grad".

  uint64_t count() const { return dtype.width == 0 ? 0 : bytes.size() / dtype.width; }
};

// Throws Damaged if a dimension is negative or the product overflows.
uint64_t size_in_bytes(size_t width, const Shape& shape);

// Throws Damaged unless the bytes are exactly as many as the shape needs.
Array dense_array(Dtype dtype, Shape shape, Bytes bytes);

// Strides are in bytes. Throws Damaged unless every element lies within `storage`.
Array strided_array(Dtype dtype, Shape shape, const Shape& strides, const Bytes& storage);

Shape row_major_strides(size_t width, const Shape& shape);
Shape column_major_strides(size_t width, const Shape& shape);

// Reverses each group of `width` bytes.
Bytes byte_swapped(Bytes bytes, size_t width);

struct Shard {
  Shape offsets;
  Array array;
};

// The shards must fill the shape exactly. A hole is found when it is read.
Array joined_array(Shape shape, std::vector<Shard> shards);

}  // namespace derail::formats
