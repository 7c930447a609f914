// The tree of values that every reader fills, whatever its format.
#pragma once

#include <compare>

#include "derail/checkpoint/formats/array.h"
#include "derail/checkpoint/formats/errors.h"

namespace derail::formats {

struct Key {
  enum class Kind : uint8_t {
    text,
    literal,    // Any other key of a dictionary, as Python would print it: 30, (1, 'a').
    position,   // In a list, where it has no text, or among the arguments of a call.
    attribute,  // Of an HDF5 object.
    detail,     // What the format keeps about its parent: "<type>".
    content,    // It adds nothing to a name, as an object's __dict__ does not.
  };

  Kind kind = Kind::text;
  std::string text;

  auto operator<=>(const Key&) const = default;
};

struct Entry;

struct Value {
  enum class Kind : uint8_t {
    literal,  // None, True, or the name of a class.
    integer,  // Its digits are in `text`, since it may have any size.
    real,
    text,
    array,
    blob,     // Bytes in no format that derail reads.
    unknown,  // derail cannot read it, and `text` says why. It has bytes if they are known.
    list,
    map,
  };

  // How release 1 spelt the names below this value. Those still work in `ignore`.
  enum class Spelling : uint8_t { slashes, json, npz };

  Kind kind = Kind::literal;
  Spelling spelling = Spelling::slashes;
  bool is_ordered = false;  // The order of a map's keys is part of its value.
  double real = 0;
  std::string text;
  std::vector<Entry> entries;
  std::shared_ptr<const Array> array;

  bool is_container() const { return kind == Kind::list || kind == Kind::map; }
  bool is(std::string_view literal) const { return kind == Kind::literal && text == literal; }

  // The entry of a map with that text, or null.
  const Value* find(std::string_view key) const;
  void erase(std::string_view key);

  // These throw Unsupported if the value is not what they take it for.
  const Value& at(std::string_view key) const;
  const Value& at(size_t position) const;
  const std::string& as_text() const;
  int64_t as_integer() const;
  Shape as_shape() const;
  const Array& as_array() const;
  const Bytes& as_bytes() const;
};

struct Entry {
  Key key;
  Value value;
};

Value literal_value(std::string text);
Value boolean_value(bool truth);
Value integer_value(std::string digits);
Value real_value(double number);
Value text_value(std::string text);
Value array_value(Array array);
Value blob_value(Bytes bytes);
Value unknown_value(std::string why, const std::optional<Bytes>& bytes = std::nullopt);
Value list_value(std::vector<Value> items);
Value map_value(std::vector<Entry> entries);  // Throws Unsupported if two keys are equal.

// It has the same names as its content, and is not equal to that.
Value wrapped(Value content);

// The only item, or else a wrapped list of them. Many formats can be written to one file several times over.
Value one_or_list(std::vector<Value> items);

// A number if the text is one as a program would write it, and otherwise the text.
Value number_or_text(std::string_view text);

// A text that two values share only if they are equal. Nothing if the value is too large to be a key.
std::optional<std::string> fingerprint(const Value& value, bool with_arrays = false);

// Nothing if the value has no fingerprint.
std::optional<Key> key_from(const Value& value);

}  // namespace derail::formats
