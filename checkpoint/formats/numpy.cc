#include "derail/checkpoint/formats/numpy.h"

#include <algorithm>
#include <cfloat>

#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr int64_t widest_element = int64_t{1} << 28;
constexpr int64_t has_objects_flag = 1;

[[noreturn]] void refuse(const std::string& type) {
  throw Unsupported("derail does not know NumPy's element type " + type.substr(0, 100));
}

size_t checked_width(int64_t width) {
  if (width < 0 || width > widest_element) throw Damaged("an element has an invalid size");
  return width;
}

// "<f4", "|S10", ">U3" or "<M8[ns]".
NumpyType simple_type(const std::string& code) {
  if (code.size() < 2) refuse(code);
  const char kind = code[1];
  if (kind == 'O') return {.has_objects = true};
  const size_t size = checked_width(parse_integer(code.substr(2, code.find('[') - 2)).value_or(-1));
  const std::string bits = std::to_string(8 * size);
  NumpyType type{.swap_width = size};
  if (kind == 'U' || kind == 'S') {
    type.swap_width = kind == 'U' ? 4 : 1;
    type.dtype = opaque_dtype(code.substr(1), size * type.swap_width);
  } else if (kind == 'V' || kind == 'M' || kind == 'm') {
    type.dtype = kind == 'V' ? void_dtype(size) : opaque_dtype(code.substr(1), size);
  } else if (kind == 'f' && size == sizeof(long double) && code[0] != '>') {
    // It is taken to be this machine's, which may be 80 bits and padding.
    type.dtype = opaque_dtype("float" + bits, size);
    type.fields.push_back({"", 0, {opaque_dtype("float" + bits, LDBL_MANT_DIG == 64 ? 10 : size)}});
  } else if (kind == 'f' && size == 1) {
    type.dtype = dtype_named("float8_e5m2");  // The one type of ml_dtypes that calls itself a float.
  } else {
    const size_t index = std::string_view("fiuc").find(kind);
    if (index == std::string_view::npos && kind != 'b') refuse(code);
    const std::array stems = {"float", "int", "uint", "complex"};
    type.dtype = dtype_named(kind == 'b' ? "bool" : stems.at(index) + bits);
    if (type.dtype.width != size) refuse(code);
    if (kind == 'c') type.swap_width /= 2;
  }
  if (code[0] != '>') type.swap_width = 0;
  return type;
}

uint64_t width_with_shape(const NumpyType& type) {
  return checked_width(static_cast<int64_t>(size_in_bytes(type.dtype.width, type.shape)));
}

}  // namespace

NumpyType numpy_type_from_descr(const Value& descr) {
  if (descr.kind != Value::Kind::list) return simple_type(descr.as_text());
  NumpyType record;
  uint64_t offset = 0;
  for (const Entry& field : descr.entries) {
    NumpyType type = numpy_type_from_descr(field.value.at(1));
    if (field.value.entries.size() > 2) type.shape = field.value.at(2).as_shape();
    record.has_objects = record.has_objects || type.has_objects;
    const uint64_t width = width_with_shape(type);
    // Padding has no name.
    if (const std::string& name = field.value.at(0).as_text(); !name.empty())
      record.fields.push_back({name, offset, std::move(type)});
    offset += width;
  }
  record.dtype = opaque_dtype("record", checked_width(static_cast<int64_t>(offset)));
  return record;
}

// The state is (version, byte order, subarray, names, fields, size, alignment, flags), and perhaps metadata.
NumpyType numpy_type_from_pickle(const Value& pickled) {
  if (!pickled.at("<type>").is("numpy.dtype")) refuse(pickled.at("<type>").text);
  const Value& code = pickled.at("0");
  const Value& state = pickled.at("<state>");
  if (code.kind == Value::Kind::literal && !code.is("numpy.record"))
    return {dtype_named(code.text.substr(code.text.rfind('.') + 1))};
  if ((state.at(7).as_integer() & has_objects_flag) != 0) return {.has_objects = true};
  if (!state.at(2).is("None")) {
    NumpyType type = numpy_type_from_pickle(state.at(2).at(0));
    if (!type.shape.empty()) refuse("of arrays within arrays");
    type.shape = state.at(2).at(1).as_shape();
    return type;
  }
  NumpyType type = simple_type(state.at(1).as_text() +
                               (code.is("numpy.record") ? "V" + state.at(5).text : code.as_text()));
  if (state.entries.size() > 8) type.dtype.name += " " + fingerprint(state.at(8)).value_or("with metadata");
  for (const Entry& name : state.at(3).entries) {
    const Value& field = state.at(4).at(name.value.as_text());
    type.fields.push_back(
        {name.value.text, checked_width(field.at(1).as_integer()), numpy_type_from_pickle(field.at(0))});
  }
  return type;
}

Value numpy_array(const NumpyType& type, const Shape& shape, const Shape& strides, const Bytes& bytes,
                  ReadContext& context) {
  context.spend_memory(3 * ReadContext::value_bytes);
  Shape whole_shape = shape;
  Shape whole_strides = strides;
  const Shape inner = row_major_strides(type.dtype.width, type.shape);
  whole_shape.insert(whole_shape.end(), type.shape.begin(), type.shape.end());
  whole_strides.insert(whole_strides.end(), inner.begin(), inner.end());
  if (type.fields.empty()) {
    Array array = strided_array(type.dtype, whole_shape, whole_strides, bytes);
    array.bytes = byte_swapped(array.bytes, type.swap_width);
    return array_value(std::move(array));
  }
  std::vector<Entry> fields;
  for (const NumpyField& field : type.fields) {
    const Bytes from_field = bytes.empty() ? bytes : bytes.from(field.offset);
    fields.push_back({{field.name.empty() ? Key::Kind::content : Key::Kind::text, field.name},
                      numpy_array(field.type, whole_shape, whole_strides, from_field, context)});
  }
  return map_value(std::move(fields));
}

Value dense_numpy_array(const NumpyType& type, const Shape& shape, bool is_column_major, const Bytes& bytes,
                        ReadContext& context) {
  const size_t width = width_with_shape(type);
  if (size_in_bytes(width, shape) != bytes.size()) throw Damaged("an array's size does not fit its shape");
  return numpy_array(type, shape, (is_column_major ? column_major_strides : row_major_strides)(width, shape),
                     bytes, context);
}

}  // namespace derail::formats
