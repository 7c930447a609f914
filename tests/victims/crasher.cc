// One way to crash, or to survive a signal, per argument. It links nothing of derail.
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

namespace {
int* volatile nowhere = nullptr;
void (*volatile no_function)() = nullptr;
volatile int counter = 0;
sigjmp_buf safe_place;
}  // namespace

namespace model {

[[gnu::always_inline]] inline void store_weight() { *nowhere = 1; }  // The crash.

template <typename Number>
struct Layer {
  [[gnu::noinline]] static Number update(Number value) {
    store_weight();  // The inlined call.
    return value + counter;
  }
};

[[gnu::noinline]] void train_step() { counter = Layer<int>::update(1); }

[[gnu::noinline]] int recurse() {
  std::array<volatile char, 64> frame;
  frame[0] = 1;
  return counter >= 0 ? recurse() + frame[0] : 0;
}

[[gnu::noinline]] void free_twice() {
  void* volatile block = std::malloc(64);
  std::free(block);
  std::free(block);
  counter = 1;
}

[[gnu::noinline]] void load_data() { throw std::runtime_error("no such shard"); }

[[gnu::noinline]] void call_nothing() {
  no_function();
  counter = 1;
}

[[gnu::noinline]] void wait_for_ever(std::latch& started) {
  started.count_down();
  while (counter >= 0) pause();
}

void crash_in_thread() {
  std::latch started(1);
  std::thread idle([&] { wait_for_ever(started); });
  started.wait();
  std::thread([] {
    pthread_setname_np(pthread_self(), "loader");
    train_step();
    counter = 1;
  }).join();
  idle.join();
}

void crash_with_handler(void (*handler)(int)) {
  std::signal(SIGSEGV, handler);
  if (sigsetjmp(safe_place, 1) == 0) train_step();
}

void raise_again(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_UNBLOCK, &all, nullptr);
  std::raise(signal);
}

}  // namespace model

int main(int argc, char** argv) {
  using namespace model;
  const auto survive = [] { crash_with_handler([](int) { siglongjmp(safe_place, 1); }); };
  const std::map<std::string, void (*)()> ways = {
      {"segfault", train_step},
      {"overflow", [] { counter = recurse(); }},
      {"double-free", free_twice},
      {"throw", load_data},
      {"null-call", call_nothing},
      {"thread", crash_in_thread},
      {"survive", survive},
      {"raise-again", [] { crash_with_handler(raise_again); }},
      {"exit-in-handler", [] { crash_with_handler([](int) { _exit(0); }); }},
  };
  for (int index = 1; index < argc; ++index) ways.at(argv[index])();
  return 0;
}
