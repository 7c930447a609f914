// Formats that store plain arrays.
#include <fcntl.h>

#include <cstring>

#include "derail/checkpoint/compare/contents.h"
#include "derail/checkpoint/safetensors.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {

Contents read_safetensors(const Path& file) {
  Contents contents;
  const auto opened = std::make_shared<const ScopedFd>(open_file(file, O_RDONLY));
  for (const auto& [name, tensor] : read_safetensors_index(opened->get(), file)) {
    contents[name] = Array{tensor.type, tensor.shape,
                           [opened, offset = tensor.offset] { return descriptor_reader(opened, offset); }};
  }
  return contents;
}

// "\x93NUMPY", a version, a length, then a Python dictionary that NumPy always writes in one way.
Array npy_array(const std::function<Reader()>& open, uint64_t size) {
  static const Pattern dictionary(
      R"(^\{'descr': '[<|](?P<kind>[biuf])(?P<width>[1248])', 'fortran_order': False, 'shape': \((?P<shape>[\d, ]*)\))");
  const Reader read = open();
  const std::string magic = read(8);
  if (!magic.starts_with("\x93NUMPY")) throw Error("it is not in NumPy's format");
  const std::string length_field = read(magic[6] == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  if (length > (1U << 20)) throw Error("its header is too long");
  const std::string header = read(length);
  std::string_view rest = header;
  auto fields = dictionary.take_match(rest);
  // Records, text, objects and column-major arrays.
  if (!fields) return {ElementType::u8, {static_cast<int64_t>(size)}, open, true};

  const std::string& kind = (*fields)["kind"];
  const auto type = parse_element_type(
      kind == "b" ? "BOOL" : uppercase(kind) + std::to_string(8 * std::stoi((*fields)["width"])));
  Shape shape;
  for (const std::string_view dimension : split((*fields)["shape"], ','))
    shape.push_back(parse_integer(trim(dimension)).value_or(-1));
  if (shape.size() > most_dimensions) throw Error("it has too many dimensions");
  const uint64_t start = magic.size() + length_field.size() + length;
  if (!type || byte_count(*type, shape) != size - start) throw Error("its size does not fit its shape");
  return {*type, shape, [open, start] {
            Reader reader = open();
            reader(start);
            return reader;
          }};
}

Contents read_npy(const Path& file) {
  return {{"the array", npy_array(file_range(file, 0), std::filesystem::file_size(file))}};
}

}  // namespace derail
