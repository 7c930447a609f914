// torch.distributed.checkpoint. Its .metadata says where in the .distcp files each shard of each tensor lies.
//
// The value is the state dictionary with every tensor whole, so how it was sharded does not count. Neither do
// the save's id and path, or the planner's notes.
#include <fmt/format.h>

#include <set>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/pickle.h"

namespace derail::formats {
namespace {

const Value& attributes_of(const Value& object) { return object.at("<state>"); }

// The storage's keys are objects, and a tree of values keeps only a fingerprint of those.
const PickledObject& attribute(const PickledObject& object, std::string_view name) {
  if (object.additions && object.additions->states.size() == 1) {
    const PickledObject::Objects& items = object.additions->states[0]->items;
    for (size_t index = 0; index + 1 < items.size(); index += 2) {
      if (items[index]->value && items[index]->value->text == name &&
          items[index + 1]->kind == PickledObject::Kind::dictionary)
        return *items[index + 1];
    }
  }
  throw Unsupported("its metadata has no " + std::string(name));
}

class DcpReader {
 public:
  DcpReader(const File& file, ReadContext& context) : file_(file), context_(context) {}

  Value read() {
    Bytes rest = file_.bytes;
    const Pickle metadata = take_pickle(rest, context_);
    context_.leave_unexplained("bytes after its pickle", rest);
    const PickledObject::Objects& places = attribute(*metadata.root, "storage_data").items;
    for (size_t index = 0; index < places.size(); index += 2) add_item(*places[index], *places[index + 1]);
    Value state = pickled_value(attribute(*metadata.root, "state_dict_metadata"), context_);
    for (auto& [name, value] : state.entries) value = item_named(name.text, value);
    if (!items_.empty())
      throw Unsupported("it stores " + items_.begin()->first.first + " without describing it");
    for (auto& [name, part] : parts_)
      context_.leave_gaps_unexplained("bytes in " + name + " that its metadata does not describe", part.bytes,
                                      part.used);
    return state;
  }

 private:
  struct Part {
    Bytes bytes;
    std::vector<ByteRange> used;
  };

  void add_item(const PickledObject& pickled_index, const PickledObject& pickled_place) {
    const uint64_t memory_before = context_.memory_left();
    const Value index = attributes_of(pickled_value(pickled_index, context_));
    const Value place = attributes_of(pickled_value(pickled_place, context_));
    const std::string& name = place.at("relative_path").as_text();
    if (!parts_.contains(name)) {
      parts_[name].bytes = file_.take_part(name);
      context_.add_input(parts_[name].bytes.size());
    }
    Part& part = parts_[name];
    const ByteRange range{static_cast<uint64_t>(place.at("offset").as_integer()),
                          static_cast<uint64_t>(place.at("length").as_integer())};
    Value item = read_nested({"", part.bytes.slice(range.offset, range.size)}, context_);
    part.used.push_back(range);
    if (item.kind == Value::Kind::array) {
      // Of the shard's zip file and pickle, only its place is kept.
      const uint64_t spent = memory_before - context_.memory_left();
      context_.refund_memory(spent - std::min<uint64_t>(spent, 4 * ReadContext::value_bytes));
    }
    const Value* offsets = index.find("offset");
    items_[{index.at("fqn").as_text(),
            offsets == nullptr || offsets->is("None") ? Shape() : offsets->as_shape()}] = std::move(item);
  }

  Value take_item(const std::string& name, const Shape& offsets) {
    auto item = items_.extract({name, offsets});
    if (!item) throw Damaged("it does not say where " + name + " is stored");
    return std::move(item.mapped());
  }

  Value item_named(const std::string& name, const Value& description) {
    if (description.at("<type>").text.ends_with(".BytesStorageMetadata")) return take_item(name, {});
    std::vector<Shard> shards;
    for (const Entry& chunk : attributes_of(description).at("chunks").entries) {
      const Shape offsets = attributes_of(chunk.value).at("offsets").as_shape();
      const Shape sizes = attributes_of(chunk.value).at("sizes").as_shape();
      // The empty shards of several ranks can share their offsets.
      if (size_in_bytes(1, sizes) == 0 &&
          (!items_.contains({name, offsets}) || !is_empty(items_.at({name, offsets}))))
        continue;
      const Value item = take_item(name, offsets);
      if (item.kind == Value::Kind::blob) throw Damaged("a shard of " + name + " is damaged");
      if (item.as_array().shape != sizes) throw Damaged("a shard of " + name + " has the wrong shape");
      shards.push_back({offsets, item.as_array()});
    }
    if (file_.name == ".metadata")
      return array_value(joined_array(attributes_of(description).at("size").as_shape(), std::move(shards)));
    // Saved without collectives, each rank describes its own shards, and loads no others.
    std::vector<Entry> entries = {{{Key::Kind::detail, "<shape>"}, attributes_of(description).at("size")}};
    for (const Shard& shard : shards)
      entries.push_back({{Key::Kind::position, fmt::format("{}", fmt::join(shard.offsets, ", "))},
                         array_value(shard.array)});
    return map_value(std::move(entries));
  }

  static bool is_empty(const Value& item) { return item.array && item.array->bytes.empty(); }

  const File& file_;
  ReadContext& context_;
  std::map<std::string, Part> parts_;
  std::map<std::pair<std::string, Shape>, Value> items_;
};

}  // namespace

// The pickle holds each shard's name as plain text, even if there is too much of it to read.
std::vector<std::string> list_dcp_parts(const File& file) {
  const std::shared_ptr<const char> start = file.bytes.map();
  const std::string_view pickle(start.get(), file.bytes.size());
  constexpr std::string_view suffix = ".distcp";
  std::set<std::string_view> named;
  for (size_t end = pickle.find(suffix); end != std::string_view::npos; end = pickle.find(suffix, end + 1)) {
    const size_t first = pickle.find_last_not_of("_0123456789", end - 1) + 1;
    named.insert(pickle.substr(first, end + suffix.size() - first));
  }
  return file.siblings_that([&](const std::string& name) { return named.contains(name); });
}

Value read_dcp(const File& file, ReadContext& context) { return DcpReader(file, context).read(); }

}  // namespace derail::formats
