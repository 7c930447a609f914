// Turns the objects of a pickle into a tree of values.
#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <set>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/pickle.h"

namespace derail::formats {
namespace {

using Kind = PickledObject::Kind;
using Objects = PickledObject::Objects;

// Appends what a piece of UTF-8 is in Latin-1. `cut` carries the start of a letter over to the next piece.
void append_latin1(std::string_view piece, std::string& cut, std::string& out) {
  namespace utf = boost::locale::utf;
  const std::string text = std::exchange(cut, {}).append(piece);
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::incomplete) return static_cast<void>(cut.assign(start, text.end()));
    if (code > 0xff) throw Damaged("its pickle has bytes that are not Latin-1");
    out += static_cast<char>(code);
  }
}

// The protocols up to 2, which torch.save uses, write bytes as the text that they would be in Latin-1.
Value latin1_bytes(const Value& text) {
  std::string plain;
  std::string cut_letter;
  if (text.kind != Value::Kind::blob) {
    append_latin1(text.as_text(), cut_letter, plain);
    return blob_value(Bytes::of_string(std::move(plain)));
  }
  const Bytes& encoded = text.as_bytes();
  uint64_t size = 0;
  for (uint64_t at = 0; at < encoded.size(); at += Bytes::piece_size, size += plain.size()) {
    plain.clear();
    append_latin1(encoded.from(at).head(Bytes::piece_size), cut_letter, plain);
  }
  const auto open = [encoded]() -> Bytes::Stream {
    return [rest = encoded, cut = std::string(), ready = std::string()](std::span<char> out) mutable {
      while (ready.size() < out.size()) {
        const std::string piece = rest.head(out.size() - ready.size());
        if (piece.empty()) throw Damaged("it is cut short");
        append_latin1(piece, cut, ready);
        rest = rest.from(piece.size());
      }
      ready.erase(0, ready.copy(out.data(), out.size()));
      if (rest.empty()) rest.release();
    };
  };
  return blob_value(Bytes::of_stream(open, size));
}

// The order of a set changes with the interpreter's hash seed.
Value set_value(Value list) {
  std::vector<std::pair<std::optional<std::string>, size_t>> order;
  order.reserve(list.entries.size());
  for (const Entry& item : list.entries) order.emplace_back(fingerprint(item.value, true), order.size());
  std::sort(order.begin(), order.end());
  if (order.size() > 1 && !order[1].first)
    return unknown_value("it is a set whose items are too large to be put in order");
  std::vector<Value> items;
  items.reserve(order.size());
  for (const auto& [print, index] : order) items.push_back(std::move(list.entries[index].value));
  std::vector<Entry> entries = {{{Key::Kind::detail, "<type>"}, literal_value("builtins.set")}};
  entries.push_back({{Key::Kind::content}, list_value(std::move(items))});
  return map_value(std::move(entries));
}

std::optional<Value> rebuild_builtin(PickledCall& call) {
  std::vector<Value>& arguments = call.arguments;
  // cloudpickle gives each class that it saves by value a random name.
  const size_t tracking_id = call.callee.ends_with("._make_skeleton_class")  ? 4
                             : call.callee.ends_with("._make_skeleton_enum") ? 5
                                                                             : SIZE_MAX;
  if (tracking_id < arguments.size()) arguments[tracking_id] = literal_value("None");
  if (call.state) return std::nullopt;
  if (call.callee == "_codecs.encode" && arguments.size() == 2 && arguments[1].text == "latin1")
    return latin1_bytes(arguments[0]);
  if (call.callee == "builtins.bytes" || call.callee == "builtins.bytearray") {
    if (arguments.empty()) return blob_value({});
    if (arguments.size() == 1 && arguments[0].kind == Value::Kind::blob) return arguments[0];
  }
  if ((call.callee == "builtins.set" || call.callee == "builtins.frozenset") && arguments.size() == 1 &&
      arguments[0].kind == Value::Kind::list)
    return set_value(std::move(arguments[0]));
  return std::nullopt;
}

// A subclass of set is pickled as a call with a list, and nothing says that it is one. So the order of such a
// list of texts may be part of its value, or may come from the hash seed.
void leave_order_unexplained(Value& list, ReadContext& context) {
  const auto is_text = [](const Entry& item) { return item.value.kind == Value::Kind::text; };
  if (list.kind != Value::Kind::list || list.entries.size() < 2 ||
      !std::ranges::all_of(list.entries, is_text))
    return;
  std::string order;
  for (const Entry& item : list.entries)
    order += fmt::format("{}:{}", item.value.text.size(), item.value.text);
  context.spend_memory(order.size());
  context.leave_unexplained("texts in an order that may not count", Bytes::of_string(std::move(order)));
  std::ranges::sort(list.entries, {}, [](const Entry& item) { return std::string_view(item.value.text); });
}

class Converter {
 public:
  Converter(ReadContext& context, const ReferenceResolver& resolve) : context_(context), resolve_(resolve) {}

  Value convert(const PickledObject& object) {
    context_.spend_memory(ReadContext::value_bytes);
    if (object.value) {
      pay_for_copy(*object.value);
      return *object.value;
    }
    if (const auto outer = std::find(path_.begin(), path_.end(), &object); outer != path_.end())
      return literal_value(fmt::format("the object {} levels up", path_.end() - outer));
    if (path_.size() > most_levels) throw TooLarge("its pickle is too deeply nested");
    path_.push_back(&object);
    Value value = convert_parts(object);
    path_.pop_back();
    return value;
  }

 private:
  void pay_for_copy(const Value& value) {
    context_.spend_memory(value.text.size() + value.entries.size() * ReadContext::value_bytes);
    for (const Entry& entry : value.entries) pay_for_copy(entry.value);
  }

  std::vector<Value> convert_all(std::span<const PickledObject* const> objects) {
    std::vector<Value> values;
    values.reserve(objects.size());
    for (const PickledObject* object : objects) values.push_back(convert(*object));
    return values;
  }

  Value convert_parts(const PickledObject& object) {
    if (object.kind == Kind::call) return convert_call(object);
    if (object.kind == Kind::dictionary) return map_value(convert_entries(object.items));
    Value list = list_value(convert_all(object.items));
    if (object.kind == Kind::set) return set_value(std::move(list));
    if (object.kind == Kind::sequence) return list;
    if (std::optional<Value> found = resolve_ ? resolve_(list.at(0)) : std::nullopt) return std::move(*found);
    return map_value({{{Key::Kind::detail, "<reference>"}, list.at(0)}});
  }

  // Keys that are equal only to themselves, as tensors are, go by their position.
  std::vector<Entry> convert_entries(const Objects& items) {
    std::vector<Entry> entries;
    std::set<std::string> literals;
    for (size_t index = 0; index < items.size(); index += 2) {
      Value key_value = convert(*items[index]);
      std::optional<Key> key = key_from(key_value);
      if (key && (key->kind == Key::Kind::text || literals.insert(key->text).second)) {
        context_.refund_memory(ReadContext::value_bytes);
      } else {
        entries.push_back({{Key::Kind::detail, fmt::format("<key {}>", index / 2)}, std::move(key_value)});
        key = {Key::Kind::detail, fmt::format("<value {}>", index / 2)};
      }
      entries.push_back({std::move(*key), convert(*items[index + 1])});
    }
    return entries;
  }

  std::optional<Value> rebuild(PickledCall& call) {
    std::optional<Value> value = rebuild_builtin(call);
    if (!value) value = rebuild_numpy(call, context_);
    if (!value) value = rebuild_torch(call, context_);
    return value;
  }

  Value convert_call(const PickledObject& object) {
    static const PickledObject::Additions nothing;
    const PickledObject::Additions& additions = object.additions ? *object.additions : nothing;
    const uint64_t memory_before = context_.memory_left();
    Value callee = convert(*object.callee);
    PickledCall call{callee.kind == Value::Kind::literal ? callee.text : "",
                     convert_all(std::span(object.arguments->items).subspan(object.is_update ? 1 : 0))};
    if (!additions.states.empty()) call.state = one_or_list(convert_all(additions.states));
    if (object.items.empty() && additions.entries.empty() && additions.states.size() < 2) {
      if (std::optional<Value> value = rebuild(call)) {
        // An array keeps little of its description, unless its bytes had to be decoded.
        if (value->kind == Value::Kind::array) {
          const uint64_t spent = memory_before - context_.memory_left();
          context_.refund_memory(
              spent -
              std::min(spent, 3 * ReadContext::value_bytes +
                                  (call.callee.starts_with("torch.") ? 0 : value->array->bytes.size())));
        }
        return std::move(*value);
      }
    }
    return describe_call(std::move(callee), call, object.items, additions.entries);
  }

  Value describe_call(Value callee, PickledCall& call, const Objects& items, const Objects& pairs) {
    const bool is_ordered_dictionary = call.callee == "collections.OrderedDict";
    std::vector<Entry> entries;
    if (call.arguments.size() == 1) leave_order_unexplained(call.arguments[0], context_);
    if (!is_ordered_dictionary) entries.push_back({{Key::Kind::detail, "<type>"}, std::move(callee)});
    for (size_t index = 0; index < call.arguments.size(); ++index)
      entries.push_back({{Key::Kind::position, std::to_string(index)}, std::move(call.arguments[index])});
    if (!items.empty()) entries.push_back({{Key::Kind::content}, list_value(convert_all(items))});
    for (Entry& entry : convert_entries(pairs)) entries.push_back(std::move(entry));
    if (call.state) {
      const bool has_attributes = call.state->kind == Value::Kind::map;
      entries.push_back(
          {{has_attributes ? Key::Kind::content : Key::Kind::detail, "<state>"}, std::move(*call.state)});
    }
    Value value = map_value(std::move(entries));
    value.is_ordered = is_ordered_dictionary;
    return value;
  }

  ReadContext& context_;
  const ReferenceResolver& resolve_;
  Objects path_;
};

}  // namespace

Value pickled_value(const Pickle& pickle, ReadContext& context, const ReferenceResolver& resolve) {
  Converter converter(context, resolve);
  Value value = converter.convert(*pickle.root);
  if (!pickle.discarded.empty()) {
    std::vector<Value> calls;
    for (const PickledObject* call : pickle.discarded) calls.push_back(converter.convert(*call));
    std::vector<Entry> entries;
    entries.push_back({{Key::Kind::content}, std::move(value)});
    entries.push_back({{Key::Kind::detail, "<calls>"}, list_value(std::move(calls))});
    value = map_value(std::move(entries));
  }
  read_embedded_blobs(value, context);  // Only now is it known which bytes are not those of an array.
  return value;
}

Value pickled_value(const PickledObject& object, ReadContext& context) {
  const ReferenceResolver none;
  return Converter(context, none).convert(object);
}

}  // namespace derail::formats
