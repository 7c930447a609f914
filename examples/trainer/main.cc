#include <fmt/core.h>

#include <csignal>
#include <cstdio>

#include "derail/worker/worker.h"
#include "trainer.h"

namespace {

void train(const trainer::Options& options) {
  while (true) {
    try {
      options.evaluates ? trainer::Trainer(options).evaluate() : trainer::Trainer(options).fit();
      return;
    } catch (const derail::Interrupted&) {
      if (!options.survive_interruption) throw;
      fmt::print("interrupted; meeting the others to train again\n");
      derail::Worker::current().barrier();
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A crash must not take printed lines with it.
  try {
    train(trainer::parse_options(argc, argv));
    return 0;
  } catch (const derail::Preempted& notice) {
    fmt::print("{}\n", notice.what());
    return 128 + SIGTERM;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
