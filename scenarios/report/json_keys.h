// Maps the structs of a report to JSON objects and back.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "derail/core/json.h"
#include "derail/core/signals.h"
#include "derail/scenarios/report/report_json.h"

namespace derail {

using OrderedJson = nlohmann::ordered_json;  // People read report.json too.

inline constexpr double most_seconds = 3e9;  // So that a Duration holds it.

// Reads a struct from a JSON object, or writes it into one. Where JSON spells a value otherwise than the
// struct, `list_keys` converts it into a local, lists that, and converts it back; so writing takes a copy.
//
// The `list_keys` functions are looked for in the namespace of `Tag`.
template <typename Tag>
class JsonKeys {
 public:
  enum class Direction { read, write };

  template <typename Value>
  static void transfer(Direction direction, OrderedJson& json, Value& value) {
    const bool reads = direction == Direction::read;
    if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
      reads ? static_cast<void>(json.get_to(value)) : static_cast<void>(json = value);
    } else if constexpr (requires { value.has_value(); }) {
      if (reads) value.emplace();
      if (value) transfer(direction, json, *value);
    } else if constexpr (requires { value.emplace_back(); }) {
      if (!reads) json = OrderedJson::array_t(value.size());
      auto& items = json.get_ref<OrderedJson::array_t&>();
      value.resize(items.size());
      for (size_t at = 0; at < items.size(); ++at) transfer(direction, items[at], value[at]);
    } else {
      if (!reads) json = OrderedJson::object();
      if (!json.is_object()) throw DamagedReport(fmt::format("an object is given as {}", json.type_name()));
      JsonKeys keys(direction, json);
      list_keys(keys, value);
    }
  }

  bool is_reading() const { return direction_ == Direction::read; }
  bool has(const std::string& key) const { return object_.contains(key); }

  // Reading fails without it.
  template <typename Value>
  void required(const std::string& key, Value& value) {
    transfer(direction_, is_reading() ? object_.at(key) : object_[key], value);
  }

  // It is always written. If it is missing or null, reading leaves the value as it is.
  template <typename Value>
  void plain(const std::string& key, Value& value) {
    if (!is_reading() || (has(key) && !object_[key].is_null())) required(key, value);
  }

  // As `plain`, but it is written only if it `is_set`.
  template <typename Value>
  void or_absent(const std::string& key, Value& value, bool is_set) {
    if (is_reading() || is_set) plain(key, value);
  }

  // As `plain`, but it is written as null unless it `is_set`.
  template <typename Value>
  void or_null(const std::string& key, Value& value, bool is_set) {
    if (!is_reading()) object_[key] = nullptr;
    or_absent(key, value, is_set);
  }
  void or_null(const std::string& key, std::string& text) { or_null(key, text, !text.empty()); }

  // It follows from other keys, and is not read.
  template <typename Value>
  void derived(const std::string& key, Value value) {
    if (!is_reading()) required(key, value);
  }

  void count(const std::string& key, int64_t& value) {
    plain(key, value);
    if (is_reading() && (value < 0 || value > largest_count))
      throw DamagedReport(fmt::format("the count '{}' is {}", key, value < 0 ? "negative" : "too large"));
  }

  void seconds(const std::string& key, Duration& time) {
    double number = seconds_in(time);
    plain(key, number);
    time = from_seconds(std::clamp(number, 0.0, most_seconds));
  }

  void hexadecimal(const std::string& key, uint64_t& value, std::string_view prefix, int digits = 1) {
    std::string text = fmt::format("{}{:0{}x}", prefix, value, digits);
    plain(key, text);
    if (text.starts_with(prefix)) std::from_chars(&text[prefix.size()], &text[text.size()], value, 16);
  }

  void signal(const std::string& key, int& number) {
    std::string name = number != 0 ? signal_name(number) : "";
    or_null(key, name);
    if (is_reading() && !name.empty()) number = parse_signal(name).value_or(-1);
  }

  // By `name_of`. A name that is not that of a value up to `last` leaves the value as it is.
  template <typename Enum>
  void named(const std::string& key, Enum& value, Enum last) {
    std::string name = name_of(value);
    plain(key, name);
    for (int number = 0; number <= static_cast<int>(last); ++number) {
      if (name == name_of(static_cast<Enum>(number))) value = static_cast<Enum>(number);
    }
  }

  // Likewise for a required key, with the function that reads a name.
  template <typename Enum>
  void named(const std::string& key, Enum& value, Enum (*value_named)(std::string_view)) {
    std::string name = name_of(value);
    required(key, name);
    value = value_named(name);
  }

  // Whether the object has a part whose keys lie among its own. In reading, `marker_key` decides.
  template <typename Part>
  bool has_part(const std::string& marker_key, std::optional<Part>& part) {
    if (is_reading() && has(marker_key) && !object_[marker_key].is_null()) part = Part();
    return part.has_value();
  }

  // For objects whose keys are data. None in writing.
  OrderedJson::object_t& entries() const {
    static OrderedJson::object_t none;
    return is_reading() ? object_.get_ref<OrderedJson::object_t&>() : none;
  }

 private:
  JsonKeys(Direction direction, OrderedJson& object) : direction_(direction), object_(object) {}

  Direction direction_;
  OrderedJson& object_;
};

}  // namespace derail
