// nlohmann-json as derail uses it. It is slow to compile: include this from sources, never from headers.
#pragma once

#include <concepts>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "derail/core/clock.h"
#include "derail/core/error.h"

namespace nlohmann {

template <typename Value>
struct adl_serializer<std::optional<Value>> {
  template <typename Json>
  static void to_json(Json& json, const std::optional<Value>& value) {
    json = value ? Json(*value) : Json(nullptr);
  }
  template <typename Json>
  static void from_json(const Json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.template get<Value>());
  }
};

// The library's own casts any number to the type, which wraps a large integer and is undefined for 1e300.
template <std::integral Integer>
requires(sizeof(Integer) > 1) struct adl_serializer<Integer> {
  template <typename Json>
  static void to_json(Json& json, Integer value) {
    nlohmann::to_json(json, value);
  }
  template <typename Json>
  static void from_json(const Json& json, Integer& value) {
    const auto take = [&](const auto* stored) {
      if (stored == nullptr || !std::in_range<Integer>(*stored)) return false;
      value = static_cast<Integer>(*stored);
      return true;
    };
    if (!(json.is_number_unsigned() ? take(json.template get_ptr<const uint64_t*>())
                                    : take(json.template get_ptr<const int64_t*>())))
      throw Json::type_error::create(302, "a value is no whole number, or is out of range", &json);
  }
};

// Durations are stored as nanoseconds.
template <>
struct adl_serializer<derail::Duration> {
  static void to_json(json& json, derail::Duration value) { json = value.count(); }
  static void from_json(const json& json, derail::Duration& value) {
    value = derail::Duration(json.get<int64_t>());
  }
};

}  // namespace nlohmann

namespace derail {

using Json = nlohmann::json;

// Bytes that are not UTF-8 are replaced rather than refused.
template <typename AnyJson>
std::string dump_json(const AnyJson& json, int indent = -1) {
  return json.dump(indent, ' ', false, AnyJson::error_handler_t::replace);
}

// For text from a file. A key or a value takes up to 80 bytes once parsed, however short it is written.
inline constexpr size_t most_json_items = 4'000'000;

// Throws an Error if there are too many keys and values, or too many levels: copying, comparing and printing
// a value all recurse.
void check_json_limits(std::string_view text, size_t most_items);

// Checks the limits first.
Json parse_json(std::string_view text, size_t most_items = SIZE_MAX);

}  // namespace derail
