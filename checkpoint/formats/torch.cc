#include "derail/checkpoint/formats/torch.h"

#include <algorithm>
#include <set>

#include "derail/checkpoint/formats/pickle.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr int64_t newest_version = 10;

// "torch.FloatStorage". Newer types have no class of their own, and their tensors name them.
Dtype storage_dtype(const Value& type) {
  static const std::map<std::string, std::string> names = {{"float", "float32"},
                                                           {"double", "float64"},
                                                           {"half", "float16"},
                                                           {"long", "int64"},
                                                           {"int", "int32"},
                                                           {"short", "int16"},
                                                           {"char", "int8"},
                                                           {"byte", "uint8"},
                                                           {"untyped", "uint8"},
                                                           {"complexfloat", "complex64"},
                                                           {"complexdouble", "complex128"}};
  std::string name = lowercase(type.text.substr(type.text.rfind('.') + 1));
  if (name.ends_with("storage")) name.resize(name.rfind("storage"));
  return dtype_named(names.contains(name) ? names.at(name) : name);
}

// ("storage", type, key, device, count). The device says where the values were, and is not compared.
struct StorageReference {
  Dtype dtype;
  std::string key;
  int64_t count;

  static std::optional<StorageReference> from(const Value& reference) {
    if (reference.kind != Value::Kind::list || reference.entries.size() < 5 ||
        reference.at(0).text != "storage")
      return std::nullopt;
    if (reference.entries.size() > 5 && !reference.at(5).is("None"))
      throw Unsupported("it has a view of a storage, as PyTorch wrote before 0.4");
    return StorageReference{storage_dtype(reference.at(1)), reference.at(2).as_text(),
                            reference.at(4).as_integer()};
  }

  Value value_in(const Bytes& bytes) const { return array_value(dense_array(dtype, {count}, bytes)); }
};

// The arguments begin (storage, offset, shape, strides), and count in elements.
Array tensor_in(const std::vector<Value>& arguments, const Dtype& dtype) {
  const Bytes& storage = arguments[0].as_array().bytes;
  const Shape shape = arguments[2].as_shape();
  if (size_in_bytes(dtype.width, shape) == 0) return dense_array(dtype, shape, {});
  Shape strides = arguments[3].as_shape();
  for (int64_t& stride : strides) stride = static_cast<int64_t>(size_in_bytes(dtype.width, {stride}));
  return strided_array(dtype, shape, strides,
                       storage.from(size_in_bytes(dtype.width, {arguments[1].as_integer()})));
}

// `first` is the place of requires_grad. The hooks follow it, and then whatever else the tensor has.
Value with_details(Array array, const std::vector<Value>& arguments, size_t first,
                   const std::set<size_t>& used = {}) {
  if (first < arguments.size() && arguments[first].is("True") && !array.flags.ends_with("requires_grad"))
    array.flags += array.flags.empty() ? "requires_grad" : ", requires_grad";
  std::vector<Entry> entries = {{{Key::Kind::content}, array_value(std::move(array))}};
  for (size_t index = first + 1; index < arguments.size(); ++index) {
    const Value& detail = arguments[index];
    if (!used.contains(index) && !detail.is("None") && (!detail.is_container() || !detail.entries.empty()))
      entries.push_back({{Key::Kind::detail, "<argument " + std::to_string(index) + ">"}, detail});
  }
  return entries.size() == 1 ? std::move(entries[0].value) : map_value(std::move(entries));
}

std::optional<Value> rebuild_quantized(const std::vector<Value>& arguments) {
  const Array& storage = arguments[0].as_array();
  // Types of two and four bits count their shape in numbers and their storage in bytes.
  if (storage.dtype.kind == Dtype::Kind::other) return std::nullopt;
  return map_value({{{Key::Kind::content}, with_details(tensor_in(arguments, storage.dtype), arguments, 5)},
                    {{Key::Kind::detail, "<quantizer>"}, arguments[4]}});
}

}  // namespace

std::optional<Value> rebuild_torch(const PickledCall& call, ReadContext& context) {
  const std::vector<Value>& arguments = call.arguments;
  const size_t count = arguments.size();
  if (call.state || count == 0 || !call.callee.starts_with("torch.")) return std::nullopt;
  if (call.callee == "torch.Size" && count == 1) return arguments[0];
  if (call.callee == "torch.storage._load_from_bytes" && count == 1 && arguments[0].kind == Value::Kind::blob)
    return read_embedded(arguments[0].as_bytes(), context);
  // (function, class, the function's arguments, attributes).
  if (call.callee == "torch._tensor._rebuild_from_type_v2" && count == 4 &&
      arguments[0].text != call.callee) {
    PickledCall inner{arguments[0].text};
    for (const Entry& argument : arguments[2].entries) inner.arguments.push_back(argument.value);
    std::optional<Value> tensor = rebuild_torch(inner, context);
    if (!tensor) return std::nullopt;
    return map_value({{{Key::Kind::content}, std::move(*tensor)},
                      {{Key::Kind::detail, "<type>"}, arguments[1]},
                      {{Key::Kind::content, "<state>"}, arguments[3]}});
  }
  if (arguments[0].kind != Value::Kind::array) return std::nullopt;
  const Array& first = arguments[0].as_array();
  if (call.callee.starts_with("torch._utils._rebuild_parameter")) {
    Array parameter = first;
    parameter.flags = "parameter";
    return with_details(std::move(parameter), arguments, 1);
  }
  if ((call.callee == "torch._utils._rebuild_tensor_v2" || call.callee == "torch._utils._rebuild_tensor") &&
      count >= 4)
    return with_details(tensor_in(arguments, first.dtype), arguments, 4);
  if (call.callee == "torch._utils._rebuild_tensor_v3" && count >= 7) {
    const std::optional<Dtype> dtype = find_dtype(arguments[6].text.substr(arguments[6].text.rfind('.') + 1));
    if (!dtype) return unknown_value("derail does not know the element type " + arguments[6].text);
    return with_details(tensor_in(arguments, *dtype), arguments, 4, {6});
  }
  return call.callee == "torch._utils._rebuild_qtensor" && count >= 5 ? rebuild_quantized(arguments)
                                                                      : std::nullopt;
}

std::optional<Value> read_torch_zip(const Members& members, ReadContext& context) {
  if (members.empty()) return std::nullopt;
  const std::string root = members.begin()->first.substr(0, members.begin()->first.find('/') + 1);
  Members others;  // Without the root, which is the name that the file was first given.
  for (const auto& [path, bytes] : members) {
    if (!path.starts_with(root)) return std::nullopt;
    others.emplace(path.substr(root.size()), bytes);
  }
  if (!others.contains("data.pkl") || !(others.contains("version") || others.contains(".data/version")))
    return std::nullopt;
  if (others.contains("byteorder") && others.at("byteorder").head(7) != "little")
    throw Unsupported("it was written on a big-endian machine");

  const std::string version = others.at(others.contains("version") ? "version" : ".data/version").head(16);
  if (parse_integer(trim(version)).value_or(INT64_MAX) > newest_version)
    throw Unsupported("it is in a version of PyTorch's format that derail does not know");

  Bytes rest = others.at("data.pkl");
  std::set<std::string> used = {"data.pkl",
                                "byteorder",
                                "version",
                                ".data/version",
                                ".format_version",
                                ".storage_alignment",
                                ".data/serialization_id"};
  Value value =
      pickled_value(take_pickle(rest, context), context, [&](const Value& reference) -> std::optional<Value> {
        const auto storage = StorageReference::from(reference);
        if (!storage) return std::nullopt;
        const auto member = others.find("data/" + storage->key);
        if (member == others.end()) throw Damaged("a tensor's storage is missing");
        used.insert(member->first);
        return storage->value_in(member->second);
      });
  context.leave_unexplained("bytes after its pickle", rest);
  std::erase_if(others, [&](const auto& member) { return used.contains(member.first); });
  if (others.empty()) return value;
  // TorchScript keeps its code and its constants there. The order and the names in its code vary with the
  // process.
  std::string code;
  std::erase_if(others, [&](const auto& member) {
    if (member.first.starts_with("code/") && !member.first.ends_with(".debug_pkl"))
      code += member.first + '\0' +
              member.second.all(most_text_bytes - std::min<uint64_t>(code.size(), most_text_bytes));
    return member.first.starts_with("code/");
  });
  context.leave_unexplained("TorchScript's code", Bytes::of_string(std::move(code)));
  std::vector<Entry> entries;
  entries.push_back({{Key::Kind::content}, std::move(value)});
  for (Entry& entry : read_members(others, context))
    entries.push_back({{Key::Kind::detail, "<member " + entry.key.text + ">"}, std::move(entry.value)});
  return map_value(std::move(entries));
}

bool is_legacy_torch_signature(const Value& value) {
  return value.kind == Value::Kind::integer && value.text == "119547037146038801333356";
}

// Pickles of the version, the machine, the value and the storages' keys, then each storage's count and bytes.
Value read_legacy_torch(Bytes rest, ReadContext& context) {
  const auto next = [&] { return pickled_value(take_pickle(rest, context), context); };
  if (next().text != "1001" || !next().at("little_endian").is("True"))
    throw Unsupported(
        "it is in a version or a byte order of PyTorch's legacy format that derail does not read");
  const Pickle pickle = take_pickle(rest, context);
  std::map<std::string, size_t> widths;
  for (const PickledObject& object : pickle.objects) {
    if (object.kind != PickledObject::Kind::reference) continue;
    if (const auto storage = StorageReference::from(pickled_value(*object.items[0], context)))
      widths.emplace(storage->key, storage->dtype.width);
  }
  std::map<std::string, Bytes> storages;
  for (const Value keys = next(); const Entry& key : keys.entries) {
    if (!widths.contains(key.value.text)) throw Damaged("it has a storage that no tensor uses");
    const uint64_t size =
        size_in_bytes(widths.at(key.value.text), {static_cast<int64_t>(rest.little_endian(0, 8))});
    storages[key.value.text] = rest.slice(8, size);
    rest = rest.from(8 + size);
  }
  context.leave_unexplained("bytes after its last storage", rest);
  return pickled_value(pickle, context, [&](const Value& reference) -> std::optional<Value> {
    const auto storage = StorageReference::from(reference);
    if (storage && !storages.contains(storage->key)) throw Damaged("a tensor's storage is missing");
    return storage ? std::optional(storage->value_in(storages.at(storage->key))) : std::nullopt;
  });
}

}  // namespace derail::formats
