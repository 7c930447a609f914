#include "derail/core/json.h"

#include <fmt/core.h>

#include "derail/checkpoint/compare/formats.h"

namespace derail {
namespace {


constexpr size_t max_bytes = size_t{64} << 20;

Json load(const Path& path) {
  try {
    return parse_json(read_file(path, max_bytes));
  } catch (const Json::exception& error) {
    throw Error(error.what());
  }
}

std::string brief(const Json& value) { return dump_json(value).substr(0, 60); }

Comparison compare_values(const Json& expected, const Json& actual, double tolerance, const std::string& place) {
  Comparison all;
  if (expected.is_object() && actual.is_object()) {
    for (const auto& [key, value] : actual.items()) {
      if (!expected.contains(key)) return {Likeness::different, fmt::format("{}.{} is extra", place, key)};
    }
    for (const auto& [key, value] : expected.items()) {
      if (!actual.contains(key)) return {Likeness::different, fmt::format("{}.{} is missing", place, key)};
      all.merge(compare_values(value, actual[key], tolerance, fmt::format("{}.{}", place, key)));
    }
    return all;
  }
  if (expected.is_array() && actual.is_array()) {
    if (expected.size() != actual.size()) {
      return {Likeness::different, fmt::format("{} has {} items instead of {}", place, actual.size(), expected.size())};
    }
    for (size_t index = 0; index < expected.size() && all.result != Likeness::different; ++index) {
      all.merge(compare_values(expected[index], actual[index], tolerance, fmt::format("{}[{}]", place, index)));
    }
    return all;
  }
  // Integers count things, so no tolerance applies to them.
  if (expected.is_number() && actual.is_number() && (expected.is_number_float() || actual.is_number_float())) {
    all.result = compare_numbers(expected.get<double>(), actual.get<double>(), tolerance);
  } else if (expected != actual) {
    all.result = Likeness::different;
  }
  if (all.result != Likeness::identical) all.detail = fmt::format("{} is {} instead of {}", place, brief(actual), brief(expected));
  return all;
}

}  // namespace

Comparison compare_json(const Path& expected, const Path& actual, double tolerance) {
  return compare_values(load(expected), load(actual), tolerance, "$");
}

}  // namespace derail
