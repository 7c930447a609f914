// Usage: save plain|derail|background MEBIBYTES. It saves into the current folder, and prints the seconds.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <numeric>

#include "derail/checkpoint/store.h"
#include "derail/core/clock.h"
#include "derail/core/descriptor.h"

namespace {

void time(const char* name, const std::function<void()>& work) {
  const auto start = derail::Clock::now();
  work();
  fmt::print("{} {}\n", name, std::chrono::duration<double>(derail::Clock::now() - start).count());
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  std::vector<int32_t> values(std::stoul(words.at(2)) << 18);
  std::iota(values.begin(), values.end(), 0);
  const std::string_view bytes(reinterpret_cast<char*>(values.data()), std::span(values).size_bytes());
  derail::State state("bench");
  state.add("values", std::span(values));
  derail::CheckpointStore store("ckpt");
  if (words[1] == "plain") {
    time("seconds", [&] {
      const derail::ScopedFd file = derail::open_file("plain", O_WRONLY | O_CREAT);
      derail::write_all(file.get(), bytes, "plain");
      derail::checked(fsync(file.get()), "sync");
    });
  } else if (words[1] == "derail") {
    time("seconds", [&] { store.save(1, state); });
  } else {
    // The first of each also has the kernel map the memory.
    std::string copy;
    for (const int step : {1, 2}) {
      time(step == 1 ? "first-memcpy" : "memcpy", [&] { copy.assign(bytes); });
      time(step == 1 ? "first-stall" : "stall", [&] { store.save_in_background(step, state); });
      store.finish();
    }
    return copy == bytes ? 0 : 1;
  }
}
