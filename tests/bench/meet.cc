// Usage: meet barrier|all-reduce REPEATS, under derail. Or: meet pthread REPEATS PROCESSES.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "derail/worker/worker.h"
#include "timing.h"

namespace {

void meet_with_pthreads(int repeats, int processes) {
  auto* barrier = static_cast<pthread_barrier_t*>(
      mmap(nullptr, sizeof(pthread_barrier_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(barrier, &shared, processes);
  bool is_first = true;
  for (int count = 1; count < processes && is_first; ++count) is_first = fork() != 0;
  measure(is_first, repeats, [&] { pthread_barrier_wait(barrier); });
  while (wait(nullptr) > 0) continue;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const int repeats = std::stoi(words.at(2));
  derail::Worker& worker = derail::Worker::current();
  if (words[1] == "pthread") {
    meet_with_pthreads(repeats, std::stoi(words.at(3)));
  } else if (words[1] == "barrier") {
    measure(worker.is_chief(), repeats, [&] { worker.barrier(); });
  } else {
    std::vector<float> values(reduced_floats);
    measure(worker.is_chief(), repeats, [&] { worker.all_reduce(values); });
  }
}
