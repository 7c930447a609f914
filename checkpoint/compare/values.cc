#include "derail/checkpoint/compare/values.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/checkpoint/compare/contents.h"
#include "derail/checkpoint/compare/lines.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

bool is_unsigned(ElementType type) {
  using enum ElementType;
  return type == u8 || type == u16 || type == u32 || type == u64;
}

ValueKind kind_of(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) {
    if (array->is_opaque) return ValueKind::bytes;
    if (array->shape.empty()) return array->type >= ElementType::f16 ? ValueKind::real : ValueKind::integer;
    return is_unsigned(array->type) ? ValueKind::bits : ValueKind::tensor;
  }
  if (std::holds_alternative<double>(value)) return ValueKind::real;
  const auto& text = std::get<std::string>(value);
  if (parse_integer(text)) return ValueKind::integer;
  if (text == R"("NaN")" || text.ends_with(R"(Infinity")")) return ValueKind::real;
  // Old pickles keep an array's bytes as text.
  const bool is_binary = std::any_of(text.begin(), text.end(), [](unsigned char c) { return c < '\b'; });
  return is_binary ? ValueKind::bytes : ValueKind::text;
}

bool is_number(ValueKind kind) { return kind == ValueKind::real || kind == ValueKind::integer; }

// "a.b[3][4]" becomes "a.b".
std::string list_of(std::string name) {
  while (name.ends_with(']') && name.find('[') != std::string::npos) name.resize(name.rfind('['));
  return name;
}

// Whether the outermost list that the value lies in is there, be it empty.
bool has_rows_of(const Contents& contents, const std::string& name) {
  const size_t bracket = name.find('[');
  if (bracket == std::string::npos) return false;
  const auto row = contents.lower_bound(name.substr(0, bracket + 1));
  return contents.contains(name.substr(0, bracket)) ||
         (row != contents.end() && row->first.starts_with(name.substr(0, bracket + 1)));
}

double number_in(const Value& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? parse_number(*text).value_or(0) : 0;
}

// A value whose key is a path, say, goes missing and turns up under another key.
void pair_renamed_values(const Contents& expected, const Contents& actual,
                         std::vector<ComparedValue>& values) {
  constexpr size_t most_renamed = 50;
  std::vector<ComparedValue*> missing;
  std::vector<ComparedValue*> extra;
  for (ComparedValue& value : values) {
    if (value.is_resized && value.kind >= ValueKind::real)
      (expected.contains(value.name) ? missing : extra).push_back(&value);
  }
  if (missing.size() > most_renamed || extra.size() > most_renamed) return;
  for (ComparedValue* gone : missing) {
    const auto found = std::find_if(extra.begin(), extra.end(), [&](const ComparedValue* other) {
      return other->is_resized && !gone->name.ends_with(']') &&
             compare_values("", expected.at(gone->name), actual.at(other->name), 0).result ==
                 Likeness::identical;
    });
    if (found == extra.end()) continue;
    for (ComparedValue* value : {gone, *found}) {
      value->kind = ValueKind::text;
      value->is_resized = false;
    }
  }
}

std::vector<ComparedValue> with_lists_joined(std::vector<ComparedValue> values) {
  std::vector<ComparedValue> joined;
  std::map<std::string, size_t> lists;
  for (ComparedValue& value : values) {
    if (!is_number(value.kind) || !value.name.ends_with(']')) {
      joined.push_back(std::move(value));
      continue;
    }
    const auto [entry, is_new] = lists.try_emplace(list_of(value.name), joined.size());
    if (is_new) {
      joined.push_back(std::move(value));
      continue;
    }
    ComparedValue& list = joined[entry->second];
    const bool has_reals =
        value.kind == ValueKind::real || list.kind == ValueKind::real || list.kind == ValueKind::tensor;
    list.length = list.name == entry->first ? list.length + 1 : 2;
    list.name = entry->first;
    list.kind = has_reals ? ValueKind::tensor : ValueKind::bits;
    if (value.likeness > list.likeness) list.detail = value.detail;
    list.likeness = std::max(list.likeness, value.likeness);
    list.is_resized = list.is_resized || value.is_resized;
    if (list.is_resized && !list.is_absent) list.detail = list.name + " has another length";
  }
  return joined;
}

std::vector<ComparedValue> compare_entries(const Contents& expected, const Contents& actual,
                                           const CompareRules& rules) {
  std::vector<ComparedValue> values;
  for (const auto& [name, value] : expected) {
    if (rules.ignores(name)) continue;
    const auto other = actual.find(name);
    const Comparison one = other == actual.end() ? Comparison{Likeness::different, name + " is missing"}
                           : &expected == &actual
                               ? Comparison()
                               : compare_values(name, value, other->second, rules.tolerance);
    const auto* array = std::get_if<Array>(&value);
    const auto* other_array = other != actual.end() ? std::get_if<Array>(&other->second) : nullptr;
    const bool is_resized =
        other == actual.end() || (array != nullptr && other_array != nullptr && !array->is_opaque &&
                                  array->shape != other_array->shape);
    values.push_back({name, kind_of(value), one.result, is_resized, one.detail, number_in(value)});
    if (const auto* text = std::get_if<std::string>(&value)) values.back().length = text->size();
    if (array != nullptr)
      values.back().length = byte_count(array->type, array->shape).value_or(0) / size_of(array->type);
    values.back().is_absent = other == actual.end() && !has_rows_of(actual, name);
  }
  for (const auto& [name, value] : actual) {
    if (!expected.contains(name) && !rules.ignores(name))
      values.push_back({.name = name,
                        .kind = kind_of(value),
                        .likeness = Likeness::different,
                        .is_resized = true,
                        .detail = name + " is extra",
                        .is_absent = !has_rows_of(expected, name)});
  }
  pair_renamed_values(expected, actual, values);
  return with_lists_joined(std::move(values));
}

std::vector<ComparedValue> compare_file(const Path& expected, const Path& actual, const CompareRules& rules) {
  const Comparison whole = compare_paths(expected, actual, rules);
  const auto contents = fs::is_regular_file(expected) ? try_read(expected) : std::nullopt;
  if (contents && whole.result == Likeness::identical) return compare_entries(*contents, *contents, rules);
  if (const auto other = contents && fs::is_regular_file(actual) ? try_read(actual) : std::nullopt;
      contents && other)
    return compare_entries(*contents, *other, rules);
  const bool is_text = !contents && fs::is_regular_file(actual) && read_text_file(expected);
  const auto rows =
      is_text && whole.result != Likeness::identical ? compare_lines(expected, actual) : std::nullopt;
  return {{"", is_text ? ValueKind::lines : ValueKind::bytes, whole.result,
           rows && (rows->lost > rows->added || rows->doubled > 0), whole.detail}};
}

}  // namespace

std::vector<ComparedValue> compare_each_value(const Path& expected, const Path& actual,
                                              const CompareRules& rules) {
  try {
    if (!fs::is_directory(expected)) return compare_file(expected, actual, rules);
    std::vector<ComparedValue> all;
    for (const Path& file : files_below(expected)) {
      const std::string name = file.lexically_relative(expected);
      if (rules.ignores(name)) continue;
      for (ComparedValue& value : compare_file(file, actual / name, rules)) {
        if (value.name.empty()) value.name = name;
        value.detail = fmt::format("{}: {}", name, value.detail);
        all.push_back(std::move(value));
      }
    }
    return all;
  } catch (const std::runtime_error& error) {
    return {{"", ValueKind::bytes, Likeness::unknown, false, error.what()}};
  }
}

std::string glob_for_value(const std::string& name) {
  std::string glob;
  for (size_t at = 0; at < name.size(); ++at) {
    const size_t end = name[at] == '[' ? name.find_first_not_of("0123456789", at + 1) : std::string::npos;
    const bool is_index = end != std::string::npos && name[end] == ']';
    glob += is_index ? R"(\[*\])" : literal_glob({&name[at], 1});
    if (is_index) at = end;
  }
  return glob;
}

}  // namespace derail
