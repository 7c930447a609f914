// The reference page: a section for each table of keys.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/spec/schema.h"
#include "derail/scenarios/spec/tables.h"

namespace derail {
namespace {

constexpr const char* reference_introduction = R"(# Scenario reference

<!-- The output of `derail schema --markdown`. To change it, edit the tables in scenarios/spec. -->

A scenario is one YAML or JSON file: a job, the faults to inject, and what has to hold. An unknown key is an error. Keys that
start with `x-` are ignored, and can hold YAML anchors. A key without a value counts as absent. `derail schema` prints a
[JSON Schema](scenario.schema.json) for editors.

## Values

| Type | Written as |
|---|---|
| list | Where a list is expected, a single value will do |
| flag | `true`, `yes` or `on`; `false`, `no` or `off`. These, signals and the listed words ignore letter case |
| duration | `250ms`, `5s`, `2m`, `1h30m` or a number of seconds; at most a year |
| size | Bytes, or with a unit as in `64MiB` |
| signal | `SIGTERM`, `TERM` or `15` |
| pattern | A regular expression in [RE2's syntax](https://github.com/google/re2/wiki/Syntax), which matches anywhere in a line |
| command | A list, which is executed as it is, or a string for `sh -c` |
| target | A task, a role or `all` |
| path | Relative to `source`. A leading `~` or `$HOME` is expanded. `{rank}` stands for each rank. Among the outputs, `{newest:GLOB}` is each run's match that was changed last. In `resume_with` and `resume_command` that is looked for at each restart, and without a match the first `command` runs |
| `$matrix.NAME` | May stand anywhere but in an axis. Within text it becomes the value's text, alone the whole value, and as an item of a list the value's items. `$matrix.NAME.KEY` is that key of a map, and is left out where the value lacks it; it is an error if all do |
)";

std::string as_code(std::vector<std::string> words) {
  for (std::string& word : words) word = fmt::format("`{}`", word);
  return join(words);
}

// Adds the tables that the type names to `tables`.
std::string describe_type(const spec::Type& type, std::vector<spec::Table>& tables) {
  using Kind = spec::Type::Kind;
  if (*type.name != '\0') return type.name;
  std::vector<std::string> parts;
  for (const spec::Type& part : type.parts) parts.push_back(describe_type(part, tables));
  if (type.kind == Kind::list) return "list of " + parts[0];
  if (type.kind == Kind::map) return "map to " + parts[0];
  if (type.kind == Kind::either) return join(parts, " or ");
  if (type.kind == Kind::word) return as_code(type.words);
  if (type.kind == Kind::whole)
    return fmt::format("integer from {}{}", type.least,
                       type.most < INT32_MAX ? fmt::format(" to {}", type.most) : "");
  const std::string title = lowercase(tables.emplace_back(type.table()).title);
  std::string anchor = title;
  std::replace(anchor.begin(), anchor.end(), ' ', '-');
  return fmt::format("[{}](#{})", title, anchor);
}

std::string section_of_kinds() {
  std::string text = "\n## Kinds of fault\n\n| `do` | Options | Effect |\n|---|---|---|\n";
  for (const FaultKind& kind : fault_kinds())
    text += fmt::format("| `{}` | {} | {} |\n", kind.name, as_code(kind.options), kind.summary);
  return text;
}

// The table's section, and then those of the tables within it that are not `done`.
std::string sections_of(const spec::Table& table, std::set<std::string>& done) {
  if (!done.insert(table.title).second) return "";
  std::string text = fmt::format("\n## {}\n\n{}{}| Key | Type | Default | Meaning |\n|---|---|---|---|\n",
                                 table.title, table.about, *table.about != '\0' ? "\n\n" : "");
  std::vector<spec::Table> within;
  for (const spec::Key& key : table.keys) {
    const char* quote = key.by_default.empty() || key.by_default == spec::required ? "" : "`";
    text += fmt::format("| `{0}` | {1} | {2}{3}{2} | {4} |\n", key.name,
                        describe_type(key.value.type, within), quote, key.by_default, key.meaning);
  }
  if (std::string_view(table.title) == "Fault") text += section_of_kinds();
  for (const spec::Table& inner : within) text += sections_of(inner, done);
  return text;
}

}  // namespace

std::string scenario_reference() {
  Scenario blank;
  std::set<std::string> done;
  return reference_introduction + sections_of(spec::scenario_table(blank), done);
}

}  // namespace derail
