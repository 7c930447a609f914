// nlohmann-json as derail uses it. It is slow to compile: include this from sources, never from headers.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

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

// Limits the nesting, because copying, comparing and printing a value all recurse.
inline Json parse_json(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > 200) throw Error("JSON is nested more than 200 levels deep");
    return true;
  });
}

}  // namespace derail
