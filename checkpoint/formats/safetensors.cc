// safetensors, and the index with which Hugging Face spreads a model over several files.
#include <algorithm>
#include <set>

#include "derail/checkpoint/formats/formats.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr uint64_t most_header_bytes = 100'000'000;  // As in the library.

std::optional<Dtype> dtype_of(const std::string& code) {
  static const std::map<std::string, std::string> special = {{"BOOL", "bool"},
                                                             {"BF16", "bfloat16"},
                                                             {"C64", "complex64"},
                                                             {"F8_E4M3", "float8_e4m3fn"},
                                                             {"F8_E8M0", "float8_e8m0fnu"}};
  if (special.contains(code)) return find_dtype(special.at(code));
  const size_t stem = std::string_view("FIU").find(code[0]);
  if (stem == std::string_view::npos) return std::nullopt;
  const std::array stems = {"float", "int", "uint"};
  return find_dtype(stems.at(stem) + lowercase(code.substr(1)));
}

Value read_tensor(const Value& description, const Bytes& bytes) {
  const std::string& code = description.at("dtype").as_text();
  const std::optional<Dtype> dtype = dtype_of(code);
  if (dtype && description.entries.size() == 3)
    return array_value(dense_array(*dtype, description.at("shape").as_shape(), bytes));
  // Types of four and six bits are packed across bytes.
  Value packed = description;
  packed.erase("data_offsets");
  packed.entries.push_back({{Key::Kind::content}, blob_value(bytes)});
  return packed;
}

Value read_header(const Bytes& bytes, uint64_t size, ReadContext& context) {
  try {
    Value header = parse_json_value(bytes.slice(8, size).head(size), context);
    if (header.kind == Value::Kind::map) return header;
  } catch (const ForeignFormat& error) {
    throw Damaged(error.what());
  }
  throw Damaged("its header is no JSON object");
}

}  // namespace

Value read_safetensors(const File& file, ReadContext& context) {
  const uint64_t header_size = file.bytes.little_endian(0, 8);
  if (header_size > std::min(most_header_bytes, file.bytes.size() - 8))
    throw Damaged("its header does not fit");
  Value root = read_header(file.bytes, header_size, context);
  root.spelling = Value::Spelling::slashes;
  const Bytes data = file.bytes.from(8 + header_size);
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (auto& [key, value] : root.entries) {
    if (key.text == "__metadata__") continue;
    const auto start = static_cast<uint64_t>(value.at("data_offsets").at(0).as_integer());
    const auto end = static_cast<uint64_t>(value.at("data_offsets").at(1).as_integer());
    ranges.emplace_back(start, end);
    value = read_tensor(value, data.slice(start, end - start));
  }
  std::sort(ranges.begin(), ranges.end());
  uint64_t covered = 0;
  for (const auto& [start, end] : ranges) {
    if (start != std::exchange(covered, end)) throw Damaged("its tensors overlap or leave a gap");
  }
  if (covered != data.size()) throw Damaged("it has bytes after its last tensor");
  return root;
}

std::vector<std::string> list_indexed_shards(const File& file) {
  std::set<std::string> names;
  try {
    ReadContext context(file.bytes.size(), {});
    const Value index = parse_json_value(file.bytes.all(most_text_bytes), context);
    for (const Entry& entry : index.at("weight_map").entries) names.insert(entry.value.text);
  } catch (const Error&) {
    return {};  // Reading it will say why.
  }
  std::erase_if(names, [&](const std::string& name) { return !file.has_sibling(name); });
  return {names.begin(), names.end()};
}

Value read_shard_index(const File& file, ReadContext& context) {
  Value index = parse_json_value(file.bytes.all(most_text_bytes), context);
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [tensor, shard] : index.at("weight_map").entries)
    shards[shard.as_text()].insert(tensor.text);
  index.erase("weight_map");
  std::vector<Entry> entries = {{{Key::Kind::detail, "<index>"}, std::move(index)}};
  std::map<Key, std::optional<std::string>> shared;  // What each shard repeats, such as its __metadata__.
  for (auto& [name, tensors] : shards) {
    const Bytes part = file.take_part(name);
    context.add_input(part.size());
    Value shard = read_nested({name, part}, context);
    if (shard.kind == Value::Kind::unknown) throw Unsupported(name + ": " + shard.text);
    for (Entry& entry : shard.entries) {
      if (tensors.erase(entry.key.text) == 0) {
        const std::optional<std::string> print = fingerprint(entry.value);
        const auto [first, is_new] = shared.emplace(entry.key, print);
        if (!is_new && print && first->second == print) continue;
        if (!is_new || !print) entry.key = {Key::Kind::detail, name + "." + entry.key.text};
      }
      entries.push_back(std::move(entry));
    }
    if (!tensors.empty()) throw Damaged(name + " is damaged, or lacks " + *tensors.begin());
  }
  return map_value(std::move(entries));
}

}  // namespace derail::formats
