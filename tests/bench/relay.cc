// The first time, it notes the time and dies of SIGKILL. The second, it prints how long ago that was.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>

namespace {

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace

int main() {
  const double start = now();
  const int note = open("killed-at", O_RDWR | O_CREAT, 0600);
  double killed_at = 0;
  if (read(note, &killed_at, sizeof(killed_at)) == sizeof(killed_at)) {
    std::printf("seconds %g\n", start - killed_at);
    return 0;
  }
  // A launcher that polls is to be met at any phase.
  usleep(200000 + static_cast<useconds_t>(static_cast<long>(start * 1e6) % 100000));
  killed_at = now();
  if (write(note, &killed_at, sizeof(killed_at)) > 0) raise(SIGKILL);
  return 1;
}
