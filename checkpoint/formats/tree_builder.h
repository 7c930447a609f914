// Makes a tree of values from the events of a streaming parser, within the limits on memory and depth.
#pragma once

#include "derail/checkpoint/formats/reader.h"

namespace derail::formats {

// Within a map, keys and values alternate.
class TreeBuilder {
 public:
  explicit TreeBuilder(ReadContext& context, Value::Spelling spelling = Value::Spelling::slashes)
      : context_(context), spelling_(spelling) {}

  void add(Value value);
  void add_key(Key key);
  void open(Value::Kind container);
  Value close();  // The caller adds it.

  // The values that were added outside any container.
  std::vector<Value> take() { return std::move(roots_); }

 private:
  struct Level {
    Value::Kind kind;
    std::vector<Entry> entries;
    std::optional<Key> key;
  };

  ReadContext& context_;
  Value::Spelling spelling_;
  std::vector<Level> levels_;
  std::vector<Value> roots_;
};

}  // namespace derail::formats
