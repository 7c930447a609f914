// A small value that a test and its tasks share. It outlives restarts, and the cluster itself.
//
//   Shared<int> starts;
//   Cluster cluster({.workers = 2}, {[](Shared<int> count) { count.add(1); }, starts});
//
// Pass it as an argument, or make it a global. Copies refer to the same value.
// It holds no lock, so a task may die at any moment.
#pragma once

#include <cstring>
#include <functional>
#include <type_traits>

#include "derail/worker/worker.h"

namespace derail::testing {
namespace internal {

class SharedWord {
 public:
  explicit SharedWord(uint64_t initial);

  uint64_t load() const;
  uint64_t update(const std::function<uint64_t(uint64_t)>& change) const;  // Returns the new value.
  void wait(const std::function<bool(uint64_t)>& is_reached, Timeout timeout) const;

 private:
  uint32_t index_ = 0;
};

}  // namespace internal

template <typename Value>
class Shared {
  static_assert(std::is_trivially_copyable_v<Value> && sizeof(Value) <= sizeof(uint64_t));

 public:
  explicit Shared(Value initial = {}) : word_(pack(initial)) {}

  Value get() const { return unpack(word_.load()); }

  void set(Value value) const {
    word_.update([&](uint64_t) { return pack(value); });
  }

  // Atomically. Returns the sum.
  Value add(Value amount) const {
    return unpack(word_.update([&](uint64_t word) { return pack(unpack(word) + amount); }));
  }

  // Sleeps until the value is `least` or more. Throws an Error at the time-out.
  void wait_for(Value least, Timeout timeout = std::chrono::minutes(1)) const {
    word_.wait([&](uint64_t word) { return unpack(word) >= least; }, timeout);
  }

 private:
  static uint64_t pack(Value value) {
    uint64_t word = 0;
    std::memcpy(&word, &value, sizeof(value));
    return word;
  }
  static Value unpack(uint64_t word) {
    Value value;
    std::memcpy(&value, &word, sizeof(value));
    return value;
  }

  internal::SharedWord word_;
};

}  // namespace derail::testing
