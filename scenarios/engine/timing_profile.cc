#include "derail/scenarios/engine/timing_profile.h"

#include <algorithm>

namespace derail {
namespace {

using namespace std::chrono_literals;

// A false alarm costs more than a wait.
constexpr int margin = 10;

Duration rounded(Duration duration) {
  return std::chrono::ceil<std::chrono::duration<int64_t, std::deci>>(duration);
}

}  // namespace

void TimingProfile::learn(const History& run) {
  const Duration end = run.events.back().time;
  const auto steps = run.all<StepReported>();
  std::vector<Duration> gaps;
  Duration last = steps.empty() ? Duration::zero() : steps[0].time;
  for (const auto step : steps) {
    if (step.data != steps[0].data && step->who == steps[0]->who)
      gaps.push_back(step.time - std::exchange(last, step.time));
  }
  gaps.push_back(end - last);
  std::sort(gaps.begin(), gaps.end());
  whole = std::max(whole, end);
  start = std::max(start, steps.empty() ? end : steps[0].time);
  longest_gap = std::max(longest_gap, gaps.back());
  usual_step = std::max(usual_step, gaps[(gaps.size() - 1) / 2]);
}

Duration TimingProfile::patience() const { return rounded(2 * longest_gap + 200ms); }

void TimingProfile::set_time_outs(Job& job, int crowding) const {
  // A resumed job does at some later step what a fresh one does before its first, such as compiling.
  const Duration learned = rounded(3s + (margin * longest_gap + 2 * start) * crowding);
  if (!job.start_timeout)
    job.start_timeout = rounded(job.hang_timeout.value_or(learned) + 3 * start * crowding);
  if (!job.hang_timeout) job.hang_timeout = learned;
  if (job.timeout) job.timeout = std::max(*job.timeout, rounded(margin * whole * crowding));
}

}  // namespace derail
