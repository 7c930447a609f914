#include "derail/scenarios/spec/schema.h"

#include <fmt/core.h>

#include <cctype>

#include "derail/core/json.h"
#include "derail/core/text.h"
#include "derail/scenarios/spec/tables.h"

namespace derail {
namespace {

// A value of the matrix may stand in any place. A pattern binds only strings, so each type gets it that way.
constexpr const char* from_matrix = R"(\$matrix\.)";

Json typed(const char* type, const std::string& as_text = "") {
  return {
      {"type", {type, "string", "null"}},
      {"pattern", as_text.empty() ? from_matrix : fmt::format(R"(^\s*({})\s*$|{})", as_text, from_matrix)}};
}

// JSON Schema has no flag for letter case.
std::string in_any_case(const std::vector<std::string>& words) {
  std::string pattern;
  for (const char c : join(words, "|")) {
    pattern += std::isalpha(c) != 0 ? fmt::format("[{}{}]", c, static_cast<char>(std::toupper(c)))
               : c == '-'           ? "[-_]"
                                    : std::string(1, c);
  }
  return pattern;
}

class SchemaWriter {
 public:
  [[gnu::cold]] Json whole_schema() {
    Scenario blank;
    Json schema = schema_of(spec::scenario_table(blank));
    for (const FaultKind& kind : fault_kinds()) {
      Fault fault{kind.name};
      const std::string keys = join(names_in(spec::fault_table(fault, blank.job, false)), "|");
      definitions_["fault"]["allOf"].push_back(
          {{"if",
            {{"type", "object"}, {"required", {"do"}}, {"properties", {{"do", {{"const", kind.name}}}}}}},
           {"then", {{"propertyNames", {{"pattern", fmt::format("^({})$|^x-", keys)}}}}}});
    }
    schema.erase("pattern");
    schema.update({{"$schema", "http://json-schema.org/draft-07/schema#"},
                   {"title", "A derail scenario"},
                   {"type", "object"},
                   {"definitions", definitions_}});
    return schema;
  }

 private:
  Json define(std::string name, Json schema) {
    std::replace(name.begin(), name.end(), ' ', '-');
    definitions_[name] = std::move(schema);
    return {{"$ref", "#/definitions/" + name}};
  }

  [[gnu::cold]] Json schema_of(const spec::Table& table) {
    Json schema = typed("object");
    schema["additionalProperties"] = false;
    schema["patternProperties"]["^x-"] = true;
    for (const spec::Key& key : table.keys) {
      Json value = schema_of(key.value.type);
      // Draft 7 ignores what stands beside a $ref.
      if (value.contains("$ref")) value = {{"allOf", Json::array({value})}};
      value["description"] = key.meaning;
      schema["properties"][key.name] = value;
      if (key.by_default == spec::required) schema["required"].push_back(key.name);
    }
    return schema;
  }

  [[gnu::cold]] Json schema_of(const spec::Type& type) {
    using Kind = spec::Type::Kind;
    std::vector<Json> parts;
    for (const spec::Type& part : type.parts) parts.push_back(schema_of(part));
    Json schema;
    switch (type.kind) {
      case Kind::text:
        return define("text", {{"type", {"string", "number", "boolean", "null"}}});
      case Kind::flag:
        return define("flag", typed("boolean", in_any_case({"true", "false", "yes", "no", "on", "off"})));
      case Kind::number:
        return define("number", typed("number", R"([-+]?([0-9.]+([eE][-+]?[0-9]+)?|inf))"));
      case Kind::duration:
        return define("duration", typed("number", R"([0-9.eE+-]+|([0-9.]+\s*[A-Za-z]+\s*)+)"));
      case Kind::table:
        return define(lowercase(type.table().title), schema_of(type.table()));
      case Kind::other:
        return Json::parse(type.schema);
      case Kind::whole:
        schema = typed("integer", R"([0-9][0-9_.eE+]*)");
        schema["minimum"] = type.least;
        if (type.most < INT32_MAX) schema["maximum"] = type.most;
        return schema;
      case Kind::map:
        schema = typed("object");
        schema["additionalProperties"] = parts[0];
        return schema;
      case Kind::word:
        parts = {{{"enum", type.words}},
                 {{"type", {"string", "null"}},
                  {"pattern", fmt::format("^({})$|{}", in_any_case(type.words), from_matrix)}}};
        break;
      case Kind::list:
        parts.push_back({{"type", "array"}, {"items", parts[0]}});
        break;
      case Kind::either:
        break;
    }
    return {{"anyOf", parts}};
  }

  Json definitions_;
};

}  // namespace

std::string scenario_schema() { return dump_json(SchemaWriter().whole_schema(), 1) + '\n'; }

}  // namespace derail
