#include "derail/inject/process/in_process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "derail/core/clock.h"
#include "derail/inject/interrupted.h"

// These functions keep their own frames, so that a stack shows that the crash was planted.
namespace derail::injected {

[[gnu::noinline]] __attribute__((no_sanitize("undefined"))) void segfault() {
  static int* volatile nowhere = nullptr;
  *nowhere = 1;  // NOLINT(clang-analyzer-core.NullDereference)
}

[[gnu::noinline]] int recurse(const volatile char* previous) {
  std::array<volatile char, 4000> frame;
  frame[0] = *previous;
  return frame[0] == 0 ? recurse(frame.data()) + frame[0] : 0;
}

[[gnu::noinline]] void overflow_stack() {
  // Without a limit the stack would grow until the machine ran out of memory.
  constexpr rlim_t largest_stack = rlim_t{64} << 20;
  rlimit limit{};
  if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur > largest_stack) {
    limit.rlim_cur = largest_stack;
    setrlimit(RLIMIT_STACK, &limit);
  }
  const volatile char start = 0;
  recurse(&start);
}

// The blocks are never touched, so they take address space and no memory.
[[noreturn, gnu::noinline]] void exhaust_memory() {
  using Block = std::array<char, size_t{64} << 20>;
  std::vector<std::unique_ptr<Block>> blocks;
  while (true) blocks.push_back(std::make_unique_for_overwrite<Block>());
}

[[noreturn, gnu::noinline]] void hang() {
  while (true) pause();
}

}  // namespace derail::injected

namespace derail {

void obey(const protocol::Answer& answer) {
  using protocol::Action;
  switch (answer.action) {
    case Action::proceed:
      return;
    case Action::segfault:
      return injected::segfault();
    case Action::abort:
      std::abort();
    case Action::overflow_stack:
      return injected::overflow_stack();
    case Action::exit:
      _exit(static_cast<int>(answer.argument));
    case Action::exhaust_memory:
      injected::exhaust_memory();
    case Action::interrupt:
      throw Interrupted();
    case Action::hang:
      injected::hang();
    case Action::sleep:
      return std::this_thread::sleep_for(Duration(answer.argument));
    case Action::set_nan:
    case Action::flip_bit:
      return;  // The point that has the buffer does these.
  }
  throw Error("this fault needs a newer worker library");
}

}  // namespace derail
