// Usage: count STEPS. It saves half-way, and then passes the point "half-way".
#include <string>

#include "derail/checkpoint/store.h"
#include "derail/worker/worker.h"

int main(int argc, char** argv) {
  const int64_t steps = argc > 1 ? std::stoll(argv[1]) : 0;
  derail::Worker& worker = derail::Worker::current();
  int64_t step = 0;
  derail::State state("count");
  state.add_scalar("step", step);
  derail::CheckpointStore store("ckpt");
  store.restore(state);
  while (step < steps) {
    ++step;
    worker.step(step, {{"loss", 1.0 / static_cast<double>(step)}});
    if (step != steps / 2) continue;
    store.save(step, state);
    worker.point("half-way");
  }
}
