#include "derail/scenarios/spec/fault_message.h"

#include <fmt/core.h>

#include "derail/core/signals.h"
#include "derail/scenarios/spec/tables.h"

namespace derail {
namespace {

const std::string always_in_message = std::to_string(Fault::always);

Fault read_running_fault(const Node& map, const Job& job) {
  const Path origin = "the fault";
  return spec::one_fault(job, true).read(Field(origin, map, "", 1));
}

// The message has numbers where a file has durations, signals and `always`.
void add_message_fields(const Node& map, const spec::Table& table, Node& message) {
  for (const spec::Key& key : table.keys) {
    const std::string name = key.name;
    const auto given = map.find(name);
    if (!given) continue;
    if (name == "when") {
      add_message_fields(*given, key.value.type.table(), message);
      continue;
    }
    Node value = *given;
    if (key.value.type.kind == spec::Type::Kind::duration)
      value.text = fmt::format("{}", seconds_in(*parse_duration(value.text)));
    if (name == "signal") value.text = std::to_string(*parse_signal(value.text));
    if (name == "times" && value.text == "always") value.text = always_in_message;
    message.add(message_field_for(name), std::move(value));
  }
}

Node keys_of_message(const Node& message, const spec::Table& table) {
  Node map{Node::Kind::map};
  for (const spec::Key& key : table.keys) {
    const std::string name = key.name;
    if (name == "when") {
      Node when = keys_of_message(message, key.value.type.table());
      // A message without a trigger fires at once, also if it has a delay or an attempt.
      const size_t conditions = (when.find("attempt") ? 1 : 0) + (when.find("delay") ? 1 : 0);
      if (conditions > 0 && conditions == when.members.size()) when.add("after", Node::scalar("0"));
      if (!when.members.empty()) map.add(name, std::move(when));
    } else if (const auto value = message.find(message_field_for(name))) {
      // A client may send the default number for any key, whether it applies or not.
      const auto usual = key.value.is_optional ? std::nullopt : parse_duration(key.by_default);
      if (usual && usual == parse_duration(value->text)) continue;
      map.add(name, name == "times" && value->text == always_in_message ? Node::scalar("always") : *value);
    }
  }
  return map;
}

}  // namespace

Fault read_fault_text(const std::string& text, const Job& job) {
  return read_running_fault(*parse_document(text, "the fault"), job);
}

std::string write_fault_message(Fault fault, const Job& job) {
  const spec::Table table = spec::fault_table(fault, job, true);
  Node message{Node::Kind::map};
  add_message_fields(write_table(table), table, message);
  // A run of an earlier release takes an empty target for a name, and not for `all`.
  if (!message.find("target")) message.add("target", Node::scalar(fault.target));
  return to_json_text(message);
}

Fault read_fault_message(const std::string& json, const Job& job) {
  const auto message = parse_document(json, "the fault");
  // Clients may send options that the kind does not take. Its table has no row for those, so they are
  // dropped.
  Fault blank;
  if (const auto kind = message->find("kind")) blank.kind = kind->text;
  return read_running_fault(keys_of_message(*message, spec::fault_table(blank, job, true)), job);
}

std::string message_field_for(const std::string& key) {
  return key == "do" ? "kind" : key == "for" ? "lasts" : key;
}

}  // namespace derail
