// NumPy's element types and arrays, as .npy files and pickles describe them.
#pragma once

#include "derail/checkpoint/formats/reader.h"

namespace derail::formats {

struct NumpyField;

struct NumpyType {
  Dtype dtype;
  size_t swap_width = 0;  // Of the groups of bytes to reverse, if it is big-endian.
  bool has_objects = false;
  std::vector<NumpyField> fields;  // Of a record.
  Shape shape;                     // Of a field that is an array itself.
};

struct NumpyField {
  std::string name;
  uint64_t offset = 0;
  NumpyType type;
};

// These throw Unsupported if the description is not one that derail knows.
NumpyType numpy_type_from_descr(const Value& descr);     // "<f4", or a list of fields.
NumpyType numpy_type_from_pickle(const Value& pickled);  // A call of numpy.dtype, with its state.

// A record becomes a map with an array for each field, so that its padding does not count.
Value numpy_array(const NumpyType& type, const Shape& shape, const Shape& strides, const Bytes& bytes,
                  ReadContext& context);

// The array must take up all of the bytes.
Value dense_numpy_array(const NumpyType& type, const Shape& shape, bool is_column_major, const Bytes& bytes,
                        ReadContext& context);

}  // namespace derail::formats
