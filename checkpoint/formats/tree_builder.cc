#include "derail/checkpoint/formats/tree_builder.h"

namespace derail::formats {

void TreeBuilder::add(Value value) {
  context_.spend_memory(ReadContext::value_bytes + value.text.size());
  if (levels_.empty()) return roots_.push_back(std::move(value));
  Level& level = levels_.back();
  if (level.kind == Value::Kind::list)
    return level.entries.push_back({{Key::Kind::position}, std::move(value)});
  if (level.key) {
    level.entries.push_back({std::move(*level.key), std::move(value)});
    return level.key.reset();
  }
  level.key = key_from(value);
  if (!level.key) throw Unsupported("it has an array for a key");
  context_.refund_memory(ReadContext::value_bytes);
}

void TreeBuilder::add_key(Key key) {
  if (levels_.empty() || levels_.back().kind != Value::Kind::map) throw Damaged("it has a key outside a map");
  context_.spend_memory(key.text.size());
  levels_.back().key = std::move(key);
}

void TreeBuilder::open(Value::Kind container) {
  if (levels_.size() == most_levels) throw TooLarge("it is nested more than 200 levels deep");
  levels_.push_back({container});
}

Value TreeBuilder::close() {
  Level level = std::move(levels_.back());
  levels_.pop_back();
  level.entries.shrink_to_fit();
  Value value = level.kind == Value::Kind::map
                    ? map_value(std::move(level.entries))
                    : Value{.kind = level.kind, .entries = std::move(level.entries)};
  value.spelling = spelling_;
  return value;
}

}  // namespace derail::formats
