#include "derail/scenarios/explore/known_hangs.h"

#include <algorithm>

namespace derail {
namespace {

constexpr Duration shortest_time_out = std::chrono::seconds(1);
constexpr int times_a_whole_trial = 2;

}  // namespace

void KnownHangs::learn_from(const Trial& trial) {
  const TrialResult& result = *trial.result;
  if (trial.live || trial.needs_real_kill) return;
  if (result.error() != nullptr && result.place_of_stall.value_or(0) != 0)
    places_.insert(result.place_of_stall.value_or(0));
  if (result.verdict() == Verdict::pass && !trial.must_be_cold)
    longest_pass_ = std::max(longest_pass_.value_or(Duration()), result.elapsed);
}

// After a real fault, a stall may be part of the recovery.
bool KnownHangs::shorten_time_outs(const Trial& trial, Job& job) const {
  if (places_.empty() || trial.live || trial.needs_real_kill || trial.must_be_cold ||
      trial.needs_full_time_outs)
    return false;
  const Duration limit = std::chrono::ceil<std::chrono::seconds>(
      std::max(shortest_time_out, times_a_whole_trial * longest_pass_.value_or(baseline_.timing.whole)));
  for (std::optional<Duration>* time_out : {&job.hang_timeout, &job.start_timeout})
    *time_out = std::min(time_out->value_or(forever), limit);
  return true;
}

}  // namespace derail
