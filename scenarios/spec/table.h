// A table of keys describes one map of a scenario file. The reader, the writer, the JSON Schema, the
// reference page and the gRPC mapping all work from these tables, so a new key is a struct member and one
// row:
//
//   {"count", role.count, whole(1, max_tasks), "1", "How many tasks"}
//
// A table refers to the struct that it was made for, which must outlive it.
#pragma once

#include <type_traits>

#include "derail/core/error.h"
#include "derail/scenarios/spec/field.h"

namespace derail::spec {

struct Table;
using Reader = std::function<void(const Field&)>;

// What a value may look like, for the schema and the reference page.
struct Type {
  enum class Kind { text, flag, number, duration, whole, word, list, map, either, table, other };

  Kind kind = Kind::text;
  const char* name = "";           // On the reference page, if the kind does not say enough.
  std::vector<Type> parts;         // The item of a list, the value of a map, or the alternatives.
  std::vector<std::string> words;  // The choices of a word.
  int64_t least = 0;
  int64_t most = INT64_MAX;
  std::function<Table()> table;
  const char* schema = "";  // As JSON, for Kind::other.
};

Type list_of(Type item);  // A single value stands for a list of one.
Type map_of(Type value);
Type either(std::vector<Type> alternatives);
Type one_of(std::vector<std::string> words);

// How a C++ value is spelled in a file. `write` gives a null node for a value that is left out.
template <typename Value>
struct Codec {
  Type type;
  std::function<Value(const Field&)> read;
  std::function<Node(const Value&)> write;

  // The same with another reader.
  Codec reading(std::function<Value(const Field&)> other) const { return {type, std::move(other), write}; }
};

// A codec, applied to a member. The member may be a std::optional of the codec's value.
struct Binding {
  template <typename Member, typename Value>
  Binding(Member& member, Codec<Value> codec)
      : type(std::move(codec.type)),
        read([&member, parse = std::move(codec.read)](const Field& field) { member = parse(field); }),
        is_optional(!std::is_convertible_v<Member, Value>) {
    write = [&member, spell = std::move(codec.write)] {
      if constexpr (std::is_convertible_v<Member, Value>) {
        return spell(member);
      } else {
        return member ? spell(*member) : Node();
      }
    };
  }

  // For a key that is not simply one member.
  Binding(Type accepted, Reader reader = {}, std::function<Node()> writer = {});

  Type type;
  Reader read;
  std::function<Node()> write;
  bool is_optional = false;  // If it is set it is written, even when it is empty or the default.
};

inline constexpr std::string_view required = "required";

struct Key {
  Key(const char* key, Binding binding, std::string_view usual, const char* text, Reader after = {});

  template <typename Member, typename Value>
  Key(const char* key, Member& member, Codec<Value> codec, std::string_view usual, const char* text,
      Reader after = {})
      : Key(key, Binding(member, std::move(codec)), usual, text, std::move(after)) {}

  const char* name;
  Binding value;
  std::string_view by_default;  // `required`, or else the value that the writer leaves out, as it spells it.
  const char* meaning;          // In Markdown.
  Reader check;                 // Runs once the key has been read.
};

// Keys are read and written in their order here, so a row can depend on those above it.
struct Table {
  const char* title;
  const char* about;  // In Markdown.
  std::vector<Key> keys;
  Reader check;  // Runs once all keys have been read.
};

std::vector<std::string> names_in(const Table& table);
void read_table(const Field& map, const Table& table);
void read_known_keys(const Field& map, const Table& table);  // Without refusing others.
Node write_table(const Table& table);

Codec<std::string> text(const char* name = "text");
Codec<std::string> pattern();
Codec<std::string> word(const std::vector<std::string>& words);
Codec<std::vector<std::string>> texts(const char* name = "text");
Codec<bool> flag();
Codec<int64_t> whole(int64_t least, int64_t most = INT64_MAX);
Codec<double> number();
Codec<uint64_t> byte_size();
Codec<int> signal_number();
Codec<Duration> duration();

template <typename Value>
Codec<Value> choice(const std::vector<std::pair<std::string, Value>>& choices) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& option : choices) words.push_back(option.first);
  return {one_of(words), [=](const Field& field) { return choices[field.one_of(words)].second; },
          [=](const Value& value) {
            for (const auto& option : choices) {
              if (option.second == value) return Node::scalar(option.first);
            }
            throw Error("a scenario has a value that a file has no word for");
          }};
}

template <typename Item>
Codec<std::vector<Item>> list_of(Codec<Item> item) {
  return {list_of(std::move(item.type)),
          [read = std::move(item.read)](const Field& field) {
            std::vector<Item> values;
            for (const Field& each : field.items()) values.push_back(read(each));
            return values;
          },
          [write = std::move(item.write)](const std::vector<Item>& values) {
            Node list{Node::Kind::list};
            for (const Item& value : values) list.add(write(value));
            return list;
          }};
}

// A map whose keys are members of the enclosing struct.
Binding nested(const std::function<Table()>& table);

// A map that is a struct of its own. `table_of(value)` makes its table.
template <typename Value, typename MakeTable>
Codec<Value> record(MakeTable table_of) {
  const auto blank_table = [table_of] {
    static Value blank;  // Nothing is read into it.
    return table_of(blank);
  };
  return {{.kind = Type::Kind::table, .table = blank_table},
          [table_of](const Field& field) {
            Value value;
            read_table(field, table_of(value));
            return value;
          },
          [table_of](Value value) { return write_table(table_of(value)); }};
}

}  // namespace derail::spec
