// Plain data as the bytes in which it goes to another process, or to the kernel.
#pragma once

#include <string>
#include <type_traits>

namespace derail {

template <typename Value>
std::string bytes_of(const Value& value) {
  static_assert(std::is_trivially_copyable_v<Value>);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace derail
