// MessagePack as flax writes it, with arrays in extension types.
#include <algorithm>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/msgpack.h"

namespace derail::formats {
namespace {

enum Extension : int8_t { array_extension = 1, complex_extension = 2, scalar_extension = 3 };

Value read_extension(int8_t type, const Bytes& data, ReadContext& context) {
  try {
    if (type == complex_extension) return parse_msgpack(data, context);
    if (type == array_extension || type == scalar_extension) {
      const Value fields = parse_msgpack(data, context);
      if (fields.entries.size() == 3)
        return array_value(dense_array(dtype_named(fields.at(1).as_text()), fields.at(0).as_shape(),
                                       fields.at(2).as_bytes()));
    }
  } catch (const ForeignFormat& error) {
    return unknown_value(error.what(), data);  // Another program gives these numbers another meaning.
  } catch (const Unsupported& error) {
    return unknown_value(error.what(), data);
  }
  return map_value({{{Key::Kind::detail, "<type>"}, integer_value(std::to_string(type))},
                    {{Key::Kind::content}, unknown_value("it is a MessagePack extension", data)}});
}

// An array of more than 1 GiB is flattened and cut up. Tuples are maps from "0", "1" and so on.
void join_chunks(Value& value) {
  for (Entry& entry : value.entries) join_chunks(entry.value);
  if (value.find("__msgpack_chunked_array__") == nullptr || value.entries.size() != 3) return;
  Shape shape;
  for (const Entry& length : value.at("shape").entries) shape.push_back(length.value.as_integer());
  std::vector<Shard> chunks;
  int64_t count = 0;
  for (const Entry& chunk : value.at("chunks").entries) {
    if (chunk.key.text != std::to_string(chunks.size())) throw Unsupported("its chunks are out of order");
    chunks.push_back({{count}, chunk.value.as_array()});
    count += static_cast<int64_t>(chunk.value.as_array().count());
  }
  const Array flat = joined_array({count}, std::move(chunks));
  value = array_value(dense_array(flat.dtype, shape, flat.bytes));
}

}  // namespace

Value read_msgpack(const File& file, ReadContext& context) {
  return or_foreign([&] {
    Value root =
        parse_msgpack(file.bytes, context, [&](int8_t type, const Bytes& data, TreeBuilder& builder) {
          builder.add(read_extension(type, data, context));
        });
    join_chunks(root);
    return root;
  });
}

}  // namespace derail::formats
