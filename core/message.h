// The encoding of the messages between derail's own processes. Both ends are the same build of derail and
// nothing is stored, so a message's type may change freely.
// That is not so where the other end may be a released library (core/protocol.h, testing/codec.h), or is a
// Python without packages (supervisor/python/hooks), so those have encodings of their own.
//
// A message is a number, an enum, a string of any bytes, a path or a duration; a vector, set, map, pair,
// optional or variant of those; or a plain struct of those (core/aggregate.h). It is written as MessagePack:
//
//   struct, pair   an array of the members       optional   an array of none or one
//   container      an array of the elements      variant    an array of the index and the value
//   string, path   binary                        number     an integer; for a real, its 64 bits
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "derail/core/aggregate.h"
#include "derail/core/clock.h"
#include "derail/core/files.h"

namespace derail {

struct Event;
struct StepsFolded;

class MessageEncoder {
 public:
  explicit MessageEncoder(std::string& out) : out_(out) {}

  void write(const std::string& bytes);
  void write(const Path& path) { write(path.native()); }
  void write(Duration duration) { write(duration.count()); }
  void write(const Event& event);  // Out of line, so that its many types are compiled once.
  static void write(const StepsFolded& fold);

  template <typename Value>
  void write(const std::optional<Value>& value) {
    write_array_size(value ? 1 : 0);
    if (value) write(*value);
  }

  template <typename First, typename Second>
  void write(const std::pair<First, Second>& pair) {
    write_array(pair.first, pair.second);
  }

  template <typename... Alternatives>
  void write(const std::variant<Alternatives...>& variant) {
    std::visit([&](const auto& value) { write_array(variant.index(), value); }, variant);
  }

  template <typename Value>
  void write(const Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      write_integer(std::bit_cast<int64_t>(static_cast<double>(value)));
    } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      write_integer(static_cast<int64_t>(value));
    } else if constexpr (std::is_aggregate_v<Value>) {
      visit_members(value, [&](const auto&... members) { this->write_array(members...); });
    } else {
      write_array_size(value.size());
      for (const auto& element : value) write(element);
    }
  }

 private:
  template <typename... Values>
  void write_array(const Values&... values) {
    write_array_size(sizeof...(values));
    (write(values), ...);
  }

  void write_integer(int64_t value);
  void write_array_size(size_t size);

  std::string& out_;
};

// Throws an Error for bytes that no MessageEncoder has made of that type. It never allocates by a size that
// the bytes merely claim.
class MessageDecoder {
 public:
  // One MessagePack value, or the start of an array.
  struct Token {
    enum class Kind { integer, bytes, array };
    Kind kind;
    int64_t number;  // Also an array's size.
    std::string_view bytes;
  };

  explicit MessageDecoder(std::string_view bytes);  // They have to outlive it.

  void read(std::string& bytes) { bytes = take(Token::Kind::bytes).bytes; }
  void read(Path& path) { path = take(Token::Kind::bytes).bytes; }
  void read(Duration& duration) { duration = Duration(take(Token::Kind::integer).number); }
  void read(Event& event);
  static void read(StepsFolded& fold);

  template <typename Value>
  void read(std::optional<Value>& value) {
    const int64_t size = take(Token::Kind::array).number;
    require(size <= 1);
    value.reset();
    if (size == 1) read(value.emplace(Value()));
  }

  template <typename First, typename Second>
  void read(std::pair<First, Second>& pair) {
    read_array(pair.first, pair.second);
  }

  template <typename... Alternatives>
  void read(std::variant<Alternatives...>& variant) {
    require(take(Token::Kind::array).number == 2);
    int64_t index = take(Token::Kind::integer).number;
    require(index >= 0 && ((index-- == 0 && (read(variant.template emplace<Alternatives>()), true)) || ...));
  }

  template <typename Value>
  void read(Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      value = static_cast<Value>(std::bit_cast<double>(take(Token::Kind::integer).number));
    } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      const int64_t number = take(Token::Kind::integer).number;
      value = static_cast<Value>(number);
      require(static_cast<int64_t>(value) == number);
    } else if constexpr (std::is_aggregate_v<Value>) {
      visit_members(value, [&](auto&... members) { this->read_array(members...); });
    } else {
      value.clear();
      for (int64_t left = take(Token::Kind::array).number; left > 0; --left) {
        typename Assignable<typename Value::value_type>::Type element{};
        read(element);
        value.insert(value.end(), std::move(element));
      }
    }
  }

 private:
  // A map's keys are const.
  template <typename Element>
  struct Assignable {
    using Type = Element;
  };
  template <typename Key, typename Value>
  struct Assignable<std::pair<const Key, Value>> {
    using Type = std::pair<Key, Value>;
  };

  template <typename... Values>
  void read_array(Values&... values) {
    require(take(Token::Kind::array).number == sizeof...(values));
    (read(values), ...);
  }

  static void require(bool is_well_formed);
  const Token& take(Token::Kind kind);

  std::vector<Token> tokens_;
  size_t next_ = 0;
};

template <typename Message>
std::string encode_message(const Message& message) {
  std::string bytes;
  MessageEncoder(bytes).write(message);
  return bytes;
}

template <typename Message>
Message decode_message(std::string_view bytes) {
  Message message{};
  MessageDecoder(bytes).read(message);
  return message;
}

}  // namespace derail
