#include "derail/scenarios/spec/table.h"

#include <fmt/core.h>

#include "derail/core/signals.h"

namespace derail::spec {
namespace {

template <typename Number>
Node spell_number(Number value) {
  return Node::scalar(fmt::format("{}", value));
}

Node spell_duration(Duration time) {
  using namespace std::chrono_literals;
  time = std::min<Duration>(time, 24h * 365);  // The most that a file takes.
  const double milliseconds = std::chrono::duration<double, std::milli>(time).count();
  return Node::scalar(time == 0s          ? "0"
                      : time % 1min == 0s ? fmt::format("{}m", time / 1min)
                      : time < 1s         ? fmt::format("{}ms", milliseconds)
                                          : fmt::format("{}s", seconds_in(time)));
}

}  // namespace

Type list_of(Type item) { return {.kind = Type::Kind::list, .parts = {std::move(item)}}; }
Type map_of(Type value) { return {.kind = Type::Kind::map, .parts = {std::move(value)}}; }
Type either(std::vector<Type> alternatives) {
  return {.kind = Type::Kind::either, .parts = std::move(alternatives)};
}
Type one_of(std::vector<std::string> words) { return {.kind = Type::Kind::word, .words = std::move(words)}; }

Binding::Binding(Type accepted, Reader reader, std::function<Node()> writer)
    : type(std::move(accepted)), read(std::move(reader)), write(std::move(writer)) {}

Key::Key(const char* key, Binding binding, std::string_view usual, const char* text, Reader after)
    : name(key), value(std::move(binding)), by_default(usual), meaning(text), check(std::move(after)) {}

Binding nested(const std::function<Table()>& table) {
  return {{.kind = Type::Kind::table, .table = table},
          [table](const Field& field) { read_table(field, table()); },
          [table] { return write_table(table()); }};
}

std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  for (const Key& key : table.keys) names.emplace_back(key.name);
  return names;
}

void read_table(const Field& map, const Table& table) {
  map.allow(names_in(table));
  read_known_keys(map, table);
}

void read_known_keys(const Field& map, const Table& table) {
  for (const Key& key : table.keys) {
    const std::optional<Field> field = key.by_default == required ? map.get(key.name) : map.find(key.name);
    if (field && key.value.read) key.value.read(*field);
    if (field && key.check) key.check(*field);
  }
  if (table.check) table.check(map);
}

Node write_table(const Table& table) {
  Node map{Node::Kind::map};
  for (const Key& key : table.keys) {
    Node value = key.value.write ? key.value.write() : Node();
    const bool is_default = key.by_default != required && !key.value.is_optional && value.items.empty() &&
                            value.members.empty() && value.text == key.by_default;
    if (value.kind != Node::Kind::null && !is_default) map.add(key.name, std::move(value));
  }
  return map;
}

Codec<std::string> text(const char* name) { return {{.name = name}, &Field::text, Node::scalar}; }
Codec<std::string> pattern() { return {{.name = "pattern"}, &Field::pattern, Node::scalar}; }
Codec<std::vector<std::string>> texts(const char* name) { return list_of(text(name)); }
Codec<bool> flag() { return {{Type::Kind::flag, "flag"}, &Field::flag, spell_number<bool>}; }
Codec<double> number() { return {{Type::Kind::number, "number"}, &Field::number, spell_number<double>}; }
Codec<uint64_t> byte_size() { return {{.name = "size"}, &Field::bytes, spell_number<uint64_t>}; }
Codec<Duration> duration() { return {{Type::Kind::duration, "duration"}, &Field::duration, spell_duration}; }

Codec<std::string> word(const std::vector<std::string>& words) {
  return {one_of(words), [words](const Field& field) { return words[field.one_of(words)]; }, Node::scalar};
}

Codec<int64_t> whole(int64_t least, int64_t most) {
  return {{.kind = Type::Kind::whole, .least = least, .most = most},
          [=](const Field& field) { return field.integer(least, most); },
          spell_number<int64_t>};
}

Codec<int> signal_number() {
  return {{.name = "signal"}, &Field::signal, [](int signal) {
            return signal == 0 ? Node() : Node::scalar(signal_name(signal));
          }};
}

}  // namespace derail::spec
