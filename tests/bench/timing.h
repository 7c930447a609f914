// The same measurement for derail's collectives and for its peers'.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

inline constexpr size_t reduced_floats = size_t{1} << 20;

// Prints the mean time of `work` in the median of nine batches, after one to warm up.
template <typename Work>
void measure(bool prints, int repeats, Work work) {
  std::vector<double> times(10);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int count = 0; count < repeats; ++count) work();
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
  }
  std::sort(times.begin() + 1, times.end());
  if (prints) std::printf("seconds %g\n", times[5]);
}
