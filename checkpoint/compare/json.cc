#include "derail/core/json.h"

#include <fmt/core.h>

#include "derail/checkpoint/compare/contents.h"

namespace derail {
namespace {

// Python writes NaN and Infinity bare, which JSON forbids. They become text, as do integers that a
// double would round.
constexpr size_t most_exact_digits = 18;

std::string quote_special_numbers(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    size_t length = in_string && text[0] == '\\' ? 2 : 1;
    in_string = in_string != (text[0] == '"');
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.starts_with(word)) length = word.size();
    }
    const size_t digits =
        in_string || length > 2 ? 0 : std::min(text.find_first_not_of("-0123456789"), text.size());
    const size_t number = digits == 0 ? 0 : std::min(text.find_first_not_of("-+.eE0123456789"), text.size());
    if (number > 0) {
      const char* mark = digits == number && digits > most_exact_digits ? "\"" : "";
      quoted.append(mark).append(text.substr(0, number)).append(mark);
      text.remove_prefix(number);
      continue;
    }
    const char* quote = length > 2 ? "\"" : "";
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return quoted;
}

void flatten(const Json& value, const std::string& name, Contents& contents, Allowance& allowance) {
  allowance.spend(Allowance::entry_bytes + name.size());
  if (value.is_number_float()) {
    contents[name] = value.get<double>();
  } else if (!value.is_structured() || value.empty()) {
    contents[name] = dump_json(value);
  } else {
    for (const auto& [key, item] : value.items()) {
      const bool is_plain = key.find_first_of(".[\"") == std::string::npos;
      flatten(item,
              value.is_array() ? fmt::format("{}[{}]", name, key)
                               : fmt::format("{}.{}", name, is_plain ? key : dump_json(Json(key))),
              contents, allowance);
    }
  }
}

}  // namespace

Contents read_json(const Path& file) { return parse_json_contents(read_file(file, most_json_bytes), "$"); }

Contents parse_json_contents(std::string_view text, const std::string& root) {
  Contents contents;
  Allowance allowance;
  try {
    flatten(parse_json(quote_special_numbers(text), most_json_items), root, contents, allowance);
  } catch (const Json::exception&) {
    throw Error("it is not valid JSON");
  }
  return contents;
}

}  // namespace derail
