// What a task runs: a function of the test program with its arguments, or a command.
//
// A function runs in a fresh execution of the test program, never in a fork, so the test may have threads.
// That process goes through main() as far as RUN_ALL_TESTS(), and calls the function instead of any test.
#pragma once

#include <functional>
#include <string>
#include <typeinfo>
#include <vector>

#include "derail/testing/codec.h"
#include "derail/worker/worker.h"

namespace derail::testing {
namespace internal {

// Text travels as a string.
template <typename Value>
using Carried =
    std::conditional_t<std::is_convertible_v<Value, std::string_view>, std::string, std::decay_t<Value>>;

template <typename Function, typename... Arguments>
using Returned = Carried<std::invoke_result_t<Function, Carried<Arguments>...>>;

struct ReturnValue {
  std::string type;
  std::string bytes;

  template <typename Value>
  Value as() const {
    require_type(typeid(Value));
    std::string_view rest = bytes;
    return Codec<Value>::read(rest);
  }
  void require_type(const std::type_info& wanted) const;
};

using Trampoline = std::optional<ReturnValue> (*)(std::string_view);

// Code lies at another address in each process, so it travels as a module and an offset.
void write_address(std::string& out, void* code);
void* read_address(std::string_view& in);

template <typename Function, typename... Arguments>
std::optional<ReturnValue> invoke(std::string_view in) {
  Function function{};
  if constexpr (std::is_pointer_v<Function>) function = reinterpret_cast<Function>(read_address(in));
  auto arguments = Codec<std::tuple<Arguments...>>::read(in);
  using Value = Returned<Function, Arguments...>;
  if constexpr (std::is_void_v<Value>) {
    std::apply(function, std::move(arguments));
    return std::nullopt;
  } else {
    ReturnValue value{typeid(Value).name(), {}};
    Codec<Value>::write(value.bytes, Value(std::apply(function, std::move(arguments))));
    return value;
  }
}

bool set_default_program(const char* path);
#ifdef DERAIL_PROGRAM
inline const bool program_is_known = set_default_program(DERAIL_PROGRAM);
#endif

}  // namespace internal

class Task {
 public:
  // A function, or a lambda that captures nothing. What it needs goes in as arguments.
  template <typename Function, typename... Arguments>
  requires std::is_invocable_v<Function, internal::Carried<Arguments>...> Task(
      Function function, const Arguments&... arguments) {
    static_assert(std::is_pointer_v<Function> || std::is_empty_v<Function>,
                  "A task runs in another process and cannot capture. Pass what it needs as arguments.");
    const internal::Trampoline trampoline = internal::invoke<Function, internal::Carried<Arguments>...>;
    internal::write_address(call_, reinterpret_cast<void*>(trampoline));
    if constexpr (std::is_pointer_v<Function>)
      internal::write_address(call_, reinterpret_cast<void*>(function));
    (Codec<internal::Carried<Arguments>>::write(call_, internal::Carried<Arguments>(arguments)), ...);
  }

  static Task command(std::vector<std::string> words);

  // One of the two is empty.
  const std::string& call() const { return call_; }
  const std::vector<std::string>& words() const { return words_; }

 private:
  Task() = default;

  std::string call_;
  std::vector<std::string> words_;
};

struct TaskIdentity {
  std::string name;  // "worker-1"
  std::string role;
  int index = 0;
  int rank = 0;
  int attempt = 0;
  int port = 0;  // A free one, which `addresses` tells the others.
};

// These throw an Error outside a task.
TaskIdentity this_task();
std::vector<std::string> addresses(const std::string& role);

// For all tasks of the cluster's spec. The other collectives are on derail::Worker::current().
void barrier(Timeout timeout = {});

}  // namespace derail::testing
