#include "derail/checkpoint/formats/msgpack.h"

#include <msgpack/null_visitor.hpp>
#include <msgpack/parse.hpp>
#include <msgpack/unpack.hpp>

namespace derail::formats {
namespace {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the library finds a visitor's methods by name.
class MsgpackEvents : public msgpack::null_visitor {
 public:
  MsgpackEvents(const Bytes& bytes, const char* start, ReadContext& context,
                const ExtensionReader& read_extension)
      : bytes_(bytes), start_(start), context_(context), builder_(context), read_extension_(read_extension) {}

  bool visit_nil() { return add(literal_value("None")); }
  bool visit_boolean(bool truth) { return add(boolean_value(truth)); }
  bool visit_positive_integer(uint64_t number) { return add(integer_value(std::to_string(number))); }
  bool visit_negative_integer(int64_t number) { return add(integer_value(std::to_string(number))); }
  bool visit_float32(float number) { return add(real_value(number)); }
  bool visit_float64(double number) { return add(real_value(number)); }
  bool visit_bin(const char* data, uint32_t size) { return add(blob_value(slice(data, size))); }

  bool visit_str(const char* text, uint32_t size) {
    return add(text_value(slice(text, size).all(context_.memory_left())));
  }

  bool visit_ext(const char* data, uint32_t size) {
    if (!read_extension_ || size == 0)
      throw Unsupported("it has a MessagePack extension that derail does not know");
    read_extension_(static_cast<int8_t>(*data), slice(data + 1, size - 1), builder_);
    return true;
  }

  bool start_array(uint32_t) { return open(Value::Kind::list); }
  bool start_map(uint32_t) { return open(Value::Kind::map); }
  bool end_array() { return add(builder_.close()); }
  bool end_map() { return add(builder_.close()); }

  Value take() { return one_or_list(builder_.take()); }

 private:
  Bytes slice(const char* data, uint32_t size) {
    context_.spend_memory(ReadContext::value_bytes);
    return size == 0 ? Bytes() : bytes_.slice(data - start_, size);
  }

  bool add(Value value) {
    builder_.add(std::move(value));
    return true;
  }

  bool open(Value::Kind kind) {
    builder_.open(kind);
    return true;
  }

  const Bytes& bytes_;
  const char* start_;
  ReadContext& context_;
  TreeBuilder builder_;
  const ExtensionReader& read_extension_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

Value parse_msgpack(const Bytes& bytes, ReadContext& context, const ExtensionReader& read_extension) {
  const std::shared_ptr<const char> data = bytes.map();
  MsgpackEvents events(bytes, data.get(), context, read_extension);
  size_t end = 0;
  if (!msgpack::parse(data.get(), bytes.size(), end, events) || end != bytes.size())
    throw ForeignFormat("it is not one whole MessagePack document");
  return events.take();
}

}  // namespace derail::formats
