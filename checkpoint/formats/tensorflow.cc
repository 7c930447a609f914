// TensorFlow's checkpoints, and the files around them. The field numbers are those of tensor_bundle.proto,
// tensor_shape.proto, tensor_slice.proto, types.proto and fingerprint.proto.
#include <fmt/core.h>

#include <bit>
#include <utility>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/unpacker.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr uint64_t most_message_bytes = uint64_t{1} << 20;
constexpr int64_t string_type = 7;

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) throw Damaged("it has an invalid protocol buffer");
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(rest, 1)[0]);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  throw Damaged("it has an invalid protocol buffer");
}

// One level of a protocol buffer. Linking libprotobuf would slow down every start of derail.
struct Message {
  std::map<uint32_t, int64_t> numbers;
  std::map<uint32_t, std::vector<std::string>> texts;

  // Throws Unsupported if it has a field beyond `last_field`.
  Message(std::string_view rest, uint32_t last_field) {
    enum WireType { varint = 0, fixed64 = 1, length_delimited = 2, fixed32 = 5 };
    while (!rest.empty()) {
      const uint64_t key = take_varint(rest);
      const uint64_t field = key >> 3;
      const uint64_t type = key & 7;
      if (field == 0 || (type > length_delimited && type != fixed32))
        throw Damaged("it has an invalid protocol buffer");
      if (field > last_field || type == fixed64)
        throw Unsupported("it has a field that derail does not know");
      if (type == length_delimited) {
        const uint64_t size = take_varint(rest);
        texts[field].emplace_back(take_bytes(rest, size));
      } else {
        numbers[field] = static_cast<int64_t>(
            type == varint ? take_varint(rest)
                           : Bytes::of_string(std::string(take_bytes(rest, 4))).little_endian(0, 4));
      }
    }
  }
};

std::optional<Dtype> dtype_of(int64_t code) {
  static const std::vector<std::string_view> names = split(
      "- float32 float64 int32 uint8 int16 int8 - complex64 int64 bool qint8 quint8 qint32 bfloat16 qint16 "
      "quint16 uint16 complex128 float16 - - uint32 uint64 float8_e5m2 float8_e4m3fn float8_e4m3fnuz "
      "float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4",
      ' ');
  return code > 0 && code < std::ssize(names) ? find_dtype(names[code]) : std::nullopt;
}

// A number in TensorFlow's order-preserving code: as many leading ones as it has bytes, then the number.
std::string ordered_number(int64_t number) {
  const int size =
      static_cast<int>(std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number))) / 7 + 1;
  if (size > 8) throw Damaged("a slice lies outside its tensor");
  std::string code;
  for (int index = size; index-- > 0;) code += static_cast<char>(number >> (8 * index));
  code[0] = static_cast<char>(code[0] ^ (0xff00 >> size));
  return code;
}

class BundleReader {
 public:
  BundleReader(const File& file, ReadContext& context) : file_(file), context_(context) {
    for (const Value rows = run_unpacker({"table"}, {file.bytes}, context); const Entry& row : rows.entries)
      table_[row.key.text] = row.value.as_text();
  }

  Value read() {
    if (!table_.contains("")) throw ForeignFormat("it is another program's table");
    Message header(table_.extract("").mapped(), 3);
    if (header.numbers[2] != 0) throw Unsupported("it was written on a big-endian machine");
    const std::string stem = file_.name.substr(0, file_.name.rfind('.'));
    for (int64_t shard = 0; shard < header.numbers[1]; ++shard) {
      shards_.push_back(
          file_.take_part(fmt::format("{}.data-{:05}-of-{:05}", stem, shard, header.numbers[1])));
      context_.add_input(shards_.back().size());
    }
    used_.resize(shards_.size());
    // The keys of slices begin with a zero, and each is taken out by its tensor.
    std::vector<Entry> entries;
    for (auto row = table_.lower_bound("\1"); row != table_.end(); ++row)
      entries.push_back({key_of(row->first), read_entry(row->first, Message(row->second, 7))});
    if (table_.begin() != table_.lower_bound("\1")) throw Unsupported("it has a slice of no tensor");
    for (size_t shard = 0; shard < shards_.size(); ++shard)
      context_.leave_gaps_unexplained("bytes that its index does not describe", shards_[shard], used_[shard]);
    return map_value(std::move(entries));
  }

 private:
  Key key_of(const std::string& key) const {
    constexpr std::string_view suffix = "/.ATTRIBUTES/VARIABLE_VALUE";
    const std::string name = key.ends_with(suffix) ? key.substr(0, key.size() - suffix.size()) : key;
    return {Key::Kind::text, table_.contains(name) ? key : name};
  }

  static Shape shape_of(Message& entry) {
    Shape shape;
    for (const std::string& message : entry.texts[2]) {
      for (Message dimensions(message, 3); const std::string& dimension : dimensions.texts[2])
        shape.push_back(Message(dimension, 2).numbers[1]);
    }
    return shape;
  }

  Value read_entry(const std::string& name, Message entry) {
    const Shape shape = shape_of(entry);
    if (!entry.texts[7].empty()) return join_slices(name, shape, entry.texts[7]);
    const auto shard = static_cast<uint64_t>(entry.numbers[3]);
    if (shard >= shards_.size()) throw Damaged("a tensor lies in a shard that it does not have");
    const ByteRange range{static_cast<uint64_t>(entry.numbers[4]), static_cast<uint64_t>(entry.numbers[5])};
    const Bytes bytes = shards_[shard].slice(range.offset, range.size);
    used_[shard].push_back(range);
    if (const std::optional<Dtype> dtype = dtype_of(entry.numbers[1]))
      return array_value(dense_array(*dtype, shape, bytes));
    // It has the variables' own names, which are numbered in the order in which the process has made them.
    if (name == "_CHECKPOINTABLE_OBJECT_GRAPH")
      return unknown_value("derail does not read TensorFlow's graphs", bytes);
    // Strings lie there as their lengths, a checksum of those, and their bytes.
    const Value content = entry.numbers[1] == string_type
                              ? blob_value(bytes)
                              : unknown_value("it is of a type that only TensorFlow reads", bytes);
    return map_value(
        {{{Key::Kind::detail, "<shape>"}, literal_value(describe(ElementType::u8, shape).substr(2))},
         {{Key::Kind::content}, content}});
  }

  Value join_slices(const std::string& name, const Shape& shape, const std::vector<std::string>& slices) {
    std::vector<Shard> parts;
    for (const std::string& slice : slices) {
      const std::vector<std::string> extents = Message(slice, 1).texts[1];
      std::string key = '\0' + name + '\0' + '\1';
      key += extents.empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(extents.size())};
      Shape offsets;
      for (const std::string& bytes : extents) {
        Message extent(bytes, 2);
        offsets.push_back(extent.numbers[1]);
        key += ordered_number(offsets.back()) +
               ordered_number(extent.numbers.contains(2) ? extent.numbers[2] : -1);
      }
      const auto row = table_.extract(key);
      if (!row) throw Unsupported("derail does not find a slice of " + name);
      Message entry(row.mapped(), 6);
      parts.push_back({offsets, read_entry(name, std::move(entry)).as_array()});
    }
    return array_value(joined_array(shape, std::move(parts)));
  }

  const File& file_;
  ReadContext& context_;
  std::map<std::string, std::string> table_;
  std::vector<Bytes> shards_;
  std::vector<std::vector<ByteRange>> used_;
};

}  // namespace

std::vector<std::string> list_tensorflow_parts(const File& file) {
  const std::string start = file.name.substr(0, file.name.rfind('.')) + ".data-";
  return file.siblings_that([&](const std::string& name) {
    return name.starts_with(start) && without_numbers(name.substr(start.size())) == "#-of-#";
  });
}

Value read_tensorflow_bundle(const File& file, ReadContext& context) {
  return BundleReader(file, context).read();
}

// The file named `checkpoint`, which lists the saves and when each was made.
Value read_tensorflow_state(const File& file, ReadContext&) {
  const std::string text = file.bytes.all(most_message_bytes);
  std::map<std::string, std::string> fields;
  for (const std::string_view line : split(text, '\n')) {
    const size_t colon = line.find(": ");
    if (colon == std::string_view::npos && !line.empty())
      throw ForeignFormat("it is not TensorFlow's list of saves");
    const std::string name(line.substr(0, colon));
    if (line.empty() || name == "all_model_checkpoint_timestamps" || name == "last_preserved_timestamp")
      continue;
    fields[name] += line.substr(fields[name].empty() ? colon + 2 : colon + 1);
  }
  std::vector<Entry> entries;
  entries.reserve(fields.size());
  for (const auto& [name, value] : fields) entries.push_back({{Key::Kind::text, name}, literal_value(value)});
  return map_value(std::move(entries));
}

// Beside a random id it has only hashes of the other files. Those of the graph's meaning are kept.
Value read_tensorflow_fingerprint(const File& file, ReadContext&) {
  if (!file.has_sibling("saved_model.pb")) throw ForeignFormat("it belongs to no SavedModel");
  Message hashes(file.bytes.all(most_message_bytes), 7);
  return map_value(
      {{{Key::Kind::text, "graph"}, literal_value(fmt::format("{:x}", hashes.numbers[2]))},
       {{Key::Kind::text, "signatures"}, literal_value(fmt::format("{:x}", hashes.numbers[3]))}});
}

// Its functions are numbered in the order in which the process has made them.
Value read_tensorflow_graph(const File&, ReadContext&) {
  throw Unsupported("derail does not read TensorFlow's graphs");
}

}  // namespace derail::formats
