#include "derail/checkpoint/formats/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr size_t longest_fingerprint = size_t{1} << 16;

void require(bool is_as_expected) {
  if (!is_as_expected) throw Unsupported("it is laid out in a way that derail does not know");
}

bool append_fingerprint(const Value& value, bool with_arrays, std::string& out) {
  const auto append_quoted = [&](std::string_view text) { out += fmt::format("{:?}", text); };
  if (value.kind == Value::Kind::unknown || value.text.size() > longest_fingerprint) return false;
  if (value.array) {
    if (value.array->bytes.size() > longest_fingerprint ||
        (value.kind == Value::Kind::array && !value.array->shape.empty() && !with_arrays))
      return false;
    out += value.kind == Value::Kind::blob ? "b" : value.array->dtype.name;
    append_quoted(value.array->bytes.head(longest_fingerprint));
  } else if (value.is_container()) {
    out += value.kind == Value::Kind::list ? '(' : '{';
    for (const Entry& entry : value.entries) {
      if (&entry != value.entries.data()) out += ", ";
      if (value.kind == Value::Kind::map) {
        entry.key.kind == Key::Kind::text ? append_quoted(entry.key.text) : void(out += entry.key.text);
        out += ": ";
      }
      if (!append_fingerprint(entry.value, with_arrays, out)) return false;
    }
    out += value.kind == Value::Kind::list ? ')' : '}';
  } else if (value.kind == Value::Kind::text) {
    append_quoted(value.text);
  } else {
    out += value.kind == Value::Kind::real ? fmt::format("{}", value.real) : value.text;
  }
  return out.size() <= longest_fingerprint;
}

}  // namespace

const Value* Value::find(std::string_view key) const {
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.key.text == key; });
  return kind == Value::Kind::map && found != entries.end() ? &found->value : nullptr;
}

void Value::erase(std::string_view key) {
  std::erase_if(entries, [&](const Entry& entry) { return entry.key.text == key; });
}

const Value& Value::at(std::string_view key) const {
  const Value* found = find(key);
  if (found == nullptr) throw Unsupported(fmt::format("it has no '{}' where derail expects one", key));
  return *found;
}

const Value& Value::at(size_t position) const {
  require(kind == Value::Kind::list && position < entries.size());
  return entries[position].value;
}

const std::string& Value::as_text() const {
  require(kind == Value::Kind::text);
  return text;
}

int64_t Value::as_integer() const {
  const std::optional<int64_t> number = parse_integer(text);
  require(kind == Value::Kind::integer && number);
  return number.value_or(0);
}

Shape Value::as_shape() const {
  require(kind == Value::Kind::list);
  if (entries.size() > most_dimensions) throw TooLarge("an array has too many dimensions");
  Shape shape;
  for (const Entry& entry : entries) shape.push_back(entry.value.as_integer());
  return shape;
}

const Array& Value::as_array() const {
  require(kind == Value::Kind::array);
  return *array;
}

const Bytes& Value::as_bytes() const {
  require(kind == Value::Kind::blob);
  return array->bytes;
}

Value literal_value(std::string text) { return {.kind = Value::Kind::literal, .text = std::move(text)}; }
Value boolean_value(bool truth) { return literal_value(truth ? "True" : "False"); }
Value integer_value(std::string digits) { return {.kind = Value::Kind::integer, .text = std::move(digits)}; }
Value real_value(double number) { return {.kind = Value::Kind::real, .real = number}; }
Value text_value(std::string text) { return {.kind = Value::Kind::text, .text = std::move(text)}; }

Value array_value(Array array) {
  return {.kind = Value::Kind::array, .array = std::make_shared<const Array>(std::move(array))};
}

Value blob_value(Bytes bytes) {
  Shape shape = {static_cast<int64_t>(bytes.size())};
  Value value = array_value({{}, std::move(shape), std::move(bytes)});
  value.kind = Value::Kind::blob;
  return value;
}

Value unknown_value(std::string why, const std::optional<Bytes>& bytes) {
  Value value = bytes ? blob_value(*bytes) : Value();
  value.kind = Value::Kind::unknown;
  value.text = std::move(why);
  return value;
}

Value list_value(std::vector<Value> items) {
  Value list{.kind = Value::Kind::list};
  list.entries.reserve(items.size());
  for (Value& item : items) list.entries.push_back({{Key::Kind::position}, std::move(item)});
  return list;
}

Value map_value(std::vector<Entry> entries) {
  std::vector<const Key*> keys;
  keys.reserve(entries.size());
  for (const Entry& entry : entries) keys.push_back(&entry.key);
  std::sort(keys.begin(), keys.end(), [](const Key* left, const Key* right) { return *left < *right; });
  const auto twice = std::adjacent_find(keys.begin(), keys.end(),
                                        [](const Key* left, const Key* right) { return *left == *right; });
  if (twice != keys.end()) throw Unsupported("it has two values named " + (*twice)->text.substr(0, 100));
  return {.kind = Value::Kind::map, .entries = std::move(entries)};
}

Value wrapped(Value content) {
  std::vector<Entry> entries;
  entries.push_back({{Key::Kind::content}, std::move(content)});
  return map_value(std::move(entries));
}

Value one_or_list(std::vector<Value> items) {
  return items.size() == 1 ? std::move(items[0]) : wrapped(list_value(std::move(items)));
}

Value number_or_text(std::string_view text) {
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  const size_t whole = std::min(digits.find_first_not_of("0123456789"), digits.size());
  if (digits.empty() || (whole > 1 && digits[0] == '0')) return text_value(std::string(text));
  if (whole == digits.size()) return integer_value(std::string(text));
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool is_number = error == std::errc() && end == text.end() && !text.ends_with(')');
  return is_number ? real_value(number) : text_value(std::string(text));
}

std::optional<std::string> fingerprint(const Value& value, bool with_arrays) {
  std::string out;
  return append_fingerprint(value, with_arrays, out) ? std::optional(std::move(out)) : std::nullopt;
}

std::optional<Key> key_from(const Value& value) {
  if (value.kind == Value::Kind::text) return Key{Key::Kind::text, value.text};
  std::optional<std::string> text = fingerprint(value);
  return text ? std::optional(Key{Key::Kind::literal, std::move(*text)}) : std::nullopt;
}

}  // namespace derail::formats
