// Zip files: NumPy's npz, and what torch.save writes, which is a pickle beside one member per storage.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "derail/checkpoint/compare/pickle.h"
#include "derail/checkpoint/compare/zip.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr uint64_t max_gathered_bytes = uint64_t{64} << 20;
constexpr uint64_t most_repeats = 1000;
constexpr uint64_t skip_bytes = uint64_t{1} << 20;

std::optional<ElementType> storage_type(const std::string& name) {
  using enum ElementType;
  static const std::map<std::string, ElementType> types = {
      {"torch.FloatStorage", f32},     {"torch.DoubleStorage", f64}, {"torch.HalfStorage", f16},
      {"torch.BFloat16Storage", bf16}, {"torch.LongStorage", i64},   {"torch.IntStorage", i32},
      {"torch.ShortStorage", i16},     {"torch.CharStorage", i8},    {"torch.ByteStorage", u8},
      {"torch.BoolStorage", boolean}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

int64_t count_in(const PickledObject& object) {
  const auto value = object.kind == PickledObject::Kind::constant ? parse_integer(object.text) : std::nullopt;
  if (!value || *value < 0) throw Error("a tensor has an invalid shape");
  return *value;
}

Shape counts_in(const PickledObject& tuple) {
  if (tuple.items.size() > most_dimensions) throw Error("a tensor has too many dimensions");
  Shape counts;
  for (const PickledObject* item : tuple.items) counts.push_back(count_in(*item));
  return counts;
}

// A tensor's place in its storage, in elements.
struct View {
  ElementType type;
  int64_t offset;
  Shape shape;
  Shape strides;

  // How far it reaches beyond its offset, in bytes. Throws unless it lies within the storage.
  uint64_t extent_within(uint64_t storage_bytes) const {
    const auto bytes = byte_count(type, shape);
    if (!bytes || shape.size() != strides.size()) throw Error("a tensor has an invalid shape");
    if (*bytes == 0) return 0;
    uint64_t last = offset;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      uint64_t reach = 0;
      if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
          __builtin_add_overflow(last, reach, &last))
        last = UINT64_MAX;
    }
    if (last >= storage_bytes / size_of(type)) throw Error("a tensor reaches beyond its storage");
    return (last - offset + 1) * size_of(type);
  }

  bool is_contiguous() const {
    uint64_t expected = 1;
    for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
      if (shape[axis] > 1 && static_cast<uint64_t>(strides[axis]) != expected) return false;
    }
    return true;
  }

  // Then its storage is compared as it lies, and its layout apart.
  bool is_too_large_to_gather(uint64_t storage_bytes) const {
    return !is_contiguous() &&
           std::max(extent_within(storage_bytes), byte_count(type, shape).value_or(0)) > max_gathered_bytes;
  }

  std::string gather(const std::string& extent) const {
    const size_t width = size_of(type);
    std::string values(byte_count(type, shape).value_or(0), '\0');
    for (size_t index = 0; index < values.size() / width; ++index) {
      size_t place = 0;
      for (size_t axis = shape.size(), rest = index; axis-- > 0; rest /= shape[axis])
        place += rest % shape[axis] * strides[axis];
      extent.copy(&values[index * width], width, place * width);
    }
    return values;
  }
};

Array tensor_array(const View& view, const ZipMember& storage) {
  const uint64_t extent = view.extent_within(storage.size);
  const bool is_streamed = extent == 0 || view.is_contiguous();
  if (view.is_too_large_to_gather(storage.size)) {
    return {view.type, {static_cast<int64_t>(storage.size / size_of(view.type))}, storage.open};
  }
  return {view.type, view.shape, [=] {
            Reader reader = storage.open();
            for (uint64_t left = extent == 0 ? 0 : view.offset * size_of(view.type); left > 0;)
              left -= reader(std::min(left, skip_bytes)).size();
            return is_streamed
                       ? reader
                       : memory_reader(std::make_shared<const std::string>(view.gather(reader(extent))));
          }};
}

Contents read_torch(const std::map<std::string, ZipMember>& members, const std::string& root) {
  const ZipMember& pickle = members.at(root + "data.pkl");
  if (pickle.size > Pickle::max_bytes) throw Error("its pickle is too large");
  std::set<std::string> used = {"data.pkl", "version", "byteorder"};
  // Tensors can share a storage and repeat its elements, and comparing has to go through them all.
  uint64_t bytes_left = max_gathered_bytes;
  for (const auto& [name, member] : members) bytes_left += most_repeats * member.size;
  std::string layouts;
  // _rebuild_tensor_v2(reference(("storage", type, key, device, size)), offset, shape, strides, ...)
  Contents contents =
      Pickle(pickle.open()(pickle.size)).flatten([&](const PickledObject& call) -> std::optional<Array> {
        if (call.callee->text != "torch._utils._rebuild_tensor_v2" || call.items.size() < 4 ||
            call.items[0]->items.size() != 1)
          return std::nullopt;
        const auto& reference = call.items[0]->items[0]->items;
        const auto type = reference.size() >= 3 ? storage_type(reference[1]->text) : std::nullopt;
        if (!type) return std::nullopt;
        const std::string name = "data/" + reference[2]->text;
        if (!members.contains(root + name)) throw Error("a tensor's storage is missing");
        used.insert(name);
        const View view{*type, count_in(*call.items[1]), counts_in(*call.items[2]),
                        counts_in(*call.items[3])};
        Array array = tensor_array(view, members.at(root + name));
        if (view.is_too_large_to_gather(members.at(root + name).size))
          layouts += fmt::format("[{}] from {} by [{}]; ", fmt::join(view.shape, ","), view.offset,
                                 fmt::join(view.strides, ","));
        if (__builtin_sub_overflow(bytes_left, byte_count(array.type, array.shape).value_or(0), &bytes_left))
          throw Error("its tensors are more than 1000 times as large as the file's members");
        return array;
      });
  if (!layouts.empty()) contents["<layouts of large views>"] = layouts;
  // Whatever the pickle did not account for still counts. Names with a leading dot are bookkeeping.
  for (const auto& [path, member] : members) {
    const std::string name = path.substr(path.starts_with(root) ? root.size() : 0);
    if (!used.contains(name) && !name.starts_with('.')) contents["<member " + name + ">"] = opaque(member);
  }
  return contents;
}

}  // namespace

Contents read_archive(const Path& file) {
  const std::map<std::string, ZipMember> members = list_zip(file);
  if (members.contains("config.json") && members.contains("metadata.json")) return read_keras(members);
  Contents contents;
  for (const auto& [name, member] : members) {
    const std::string root = name.substr(0, name.find('/') + 1);
    if (name == root + "data.pkl") return read_torch(members, root);
    contents[name] = name.ends_with(".npy") ? npy_array(member.open, member.size) : opaque(member);
  }
  return contents;
}

}  // namespace derail
