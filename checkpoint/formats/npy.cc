// NumPy's .npy: a signature, a version, a Python dictionary, and the array. A file may hold several.
#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/numpy.h"
#include "derail/checkpoint/formats/pickle.h"

namespace derail::formats {
namespace {

constexpr uint64_t most_npy_header_bytes = uint64_t{1} << 20;
constexpr std::string_view signature = "\x93NUMPY";

// The header's literals differ from JSON only in their spelling.
std::string as_json(std::string_view header) {
  if (header.find_first_of("\\\"") != std::string_view::npos)
    throw Unsupported("a field's name has quotes or escapes");
  std::string json;
  bool in_string = false;
  for (const char letter : header) {
    in_string = in_string != (letter == '\'');
    const size_t special = std::string_view("'()TF").find(letter);
    if (in_string && static_cast<unsigned char>(letter) >= 0x80)
      throw Unsupported("a field's name is not ASCII");
    if (!in_string && letter == ' ') continue;
    if (!in_string && (letter == ')' || letter == ']' || letter == '}') && json.ends_with(','))
      json.pop_back();
    json += special == std::string_view::npos || (in_string && special > 0) ? letter : "\"[]tf"[special];
  }
  return json;
}

// Takes one array from the front of `rest`.
Value take_array(Bytes& rest, ReadContext& context) {
  const size_t length_width = rest.little_endian(signature.size(), 1) == 1 ? 2 : 4;
  const uint64_t length = rest.little_endian(8, length_width);
  if (length > most_npy_header_bytes) throw TooLarge("its header is too long");
  const Value header = parse_json_value(as_json(rest.slice(8 + length_width, length).head(length)), context);
  if (header.entries.size() != 3) throw Damaged("its header is not NumPy's");
  rest = rest.from(8 + length_width + length);
  const NumpyType type = numpy_type_from_descr(header.at("descr"));
  if (type.has_objects) return pickled_value(take_pickle(rest, context), context);
  const Shape shape = header.at("shape").as_shape();
  const Bytes data = rest.slice(0, size_in_bytes(type.dtype.width, shape));
  rest = rest.from(data.size());
  return dense_numpy_array(type, shape, header.at("fortran_order").is("True"), data, context);
}

}  // namespace

Value read_npy(const File& file, ReadContext& context) {
  std::vector<Value> arrays;
  Bytes rest = file.bytes;
  while (rest.head(signature.size()) == signature) arrays.push_back(take_array(rest, context));
  context.leave_unexplained("bytes after its last array", rest);
  return one_or_list(std::move(arrays));
}

}  // namespace derail::formats
