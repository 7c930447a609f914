// Prints the median time of one call on a warm pool of four.
#include <fmt/core.h>

#include <algorithm>

#include "derail/testing/testing.h"

TEST(Benchmark, PoolCall) {
  derail::testing::Pool pool({.workers = 4});
  std::vector<derail::Duration> times(20000);
  for (derail::Duration& time : times) {
    const auto start = derail::Clock::now();
    ASSERT_EQ(pool.run([] { return 1; }).size(), 4);
    time = derail::Clock::now() - start;
  }
  std::sort(times.begin(), times.end());
  fmt::print("seconds {}\n", std::chrono::duration<double>(times[times.size() / 2]).count());
}
