// How arguments and return values travel between a test and its tasks. Both sides are the same program, so
// plain data goes as its bytes. For a type of your own that owns memory, specialise Codec.
#pragma once

#include <array>
#include <bit>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "derail/core/error.h"

namespace derail::testing {

template <typename Value>
struct Codec {
  static_assert(std::is_trivially_copyable_v<Value> && !std::is_pointer_v<Value> &&
                    !std::is_same_v<Value, std::string_view>,
                "This type cannot go to another process as it is. Specialise derail::testing::Codec for it.");

  static void write(std::string& out, const Value& value) {
    out.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  static Value read(std::string_view& in) {
    std::array<char, sizeof(Value)> bytes;
    if (in.copy(bytes.data(), bytes.size()) != bytes.size())
      throw Error("a value from another process is cut short");
    in.remove_prefix(bytes.size());
    return std::bit_cast<Value>(bytes);
  }
};

template <>
struct Codec<std::string> {
  static void write(std::string& out, const std::string& text) {
    Codec<size_t>::write(out, text.size());
    out += text;
  }
  static std::string read(std::string_view& in) {
    const size_t size = Codec<size_t>::read(in);
    std::string text(in.substr(0, size));
    in.remove_prefix(text.size());
    return text;
  }
};

template <typename... Parts>
struct Codec<std::tuple<Parts...>> {
  static void write([[maybe_unused]] std::string& out, const std::tuple<Parts...>& parts) {
    std::apply([&](const Parts&... part) { (Codec<Parts>::write(out, part), ...); }, parts);
  }
  // Braces, because only they fix the order of the reads.
  static std::tuple<Parts...> read([[maybe_unused]] std::string_view& in) {
    return std::tuple<Parts...>{Codec<Parts>::read(in)...};
  }
};

template <typename First, typename Second>
struct Codec<std::pair<First, Second>> {
  static void write(std::string& out, const std::pair<First, Second>& pair) {
    Codec<First>::write(out, pair.first);
    Codec<Second>::write(out, pair.second);
  }
  static std::pair<First, Second> read(std::string_view& in) {
    return {Codec<First>::read(in), Codec<Second>::read(in)};
  }
};

template <typename Value>
struct Codec<std::optional<Value>> {
  static void write(std::string& out, const std::optional<Value>& value) {
    Codec<bool>::write(out, value.has_value());
    if (value) Codec<Value>::write(out, *value);
  }
  static std::optional<Value> read(std::string_view& in) {
    if (!Codec<bool>::read(in)) return std::nullopt;
    return Codec<Value>::read(in);
  }
};

template <typename Container, typename Item>
struct ContainerCodec {
  static void write(std::string& out, const Container& items) {
    Codec<size_t>::write(out, items.size());
    for (const auto& item : items) Codec<Item>::write(out, item);
  }
  static Container read(std::string_view& in) {
    Container items;
    for (size_t left = Codec<size_t>::read(in); left > 0; --left)
      items.insert(items.end(), Codec<Item>::read(in));
    return items;
  }
};

template <typename Item>
struct Codec<std::vector<Item>> : ContainerCodec<std::vector<Item>, Item> {};

template <typename Key, typename Value>
struct Codec<std::map<Key, Value>> : ContainerCodec<std::map<Key, Value>, std::pair<Key, Value>> {};

}  // namespace derail::testing
