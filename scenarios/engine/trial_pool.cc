#include "derail/scenarios/engine/trial_pool.h"

#include <fmt/format.h>

#include "derail/core/message.h"

namespace derail {
namespace {

TrialResult unjudged(std::string why) {
  return {{{FindingKind::not_checked, Severity::inconclusive, std::move(why)}}};
}

}  // namespace

TrialPool::TrialPool(Testbed& testbed, const Baseline& baseline, int slots, Deadline deadline)
    : testbed_(testbed),
      baseline_(baseline),
      has_several_slots_(slots > 1),
      deadline_(deadline),
      slots_(testbed.workspace(), slots) {}

void TrialPool::launch(TrialSlots& slots, TrialSpec spec, const Callback& on_done) {
  std::optional<Duration>& timeout = spec.scenario.job.timeout;
  const Duration left =
      deadline_ ? std::max(*deadline_ + baseline_.timing.whole - Clock::now(), Duration(1)) : forever;
  const bool is_bounded = left < timeout.value_or(forever);
  if (is_bounded) timeout = left;
  const auto work = [&] {
    try {
      return encode_message(run_trial(testbed_, baseline_, spec));
    } catch (const std::runtime_error& error) {
      return encode_message(unjudged(fmt::format("derail could not do its work: {}", error.what())));
    }
  };
  slots.start(work, [on_done, is_bounded](std::optional<std::string_view> answer) {
    TrialResult result =
        answer ? decode_message<TrialResult>(*answer) : unjudged("the process of a trial was killed");
    on_done(is_bounded && result.has_timed_out ? TrialResult{.was_cut_off = true} : std::move(result));
  });
}

void TrialPool::start(TrialSpec spec, Callback on_done) {
  // A slot is a mount of its own, so a rename into it from elsewhere fails there, and may not outside.
  const Callback repeat_or_finish = [this, spec, on_done = std::move(on_done)](TrialResult result) {
    const bool may_be_due_to_the_slot =
        has_several_slots_ && result.has_crossed_mounts && result.error() != nullptr;
    may_be_due_to_the_slot ? static_cast<void>(to_repeat_.emplace_back(spec, on_done))
                           : on_done(std::move(result));
  };
  launch(slots_, std::move(spec), repeat_or_finish);
}

void TrialPool::wait() {
  if (!slots_.is_idle() || to_repeat_.empty()) return slots_.wait();
  TrialSlots alone(testbed_.workspace(), 1);
  launch(alone, std::move(to_repeat_.front().first), to_repeat_.front().second);
  to_repeat_.pop_front();
  alone.wait();
}

TrialResult run_alone(Testbed& testbed, const Baseline& baseline, TrialSpec spec, Deadline deadline) {
  TrialResult result = unjudged("derail was interrupted");
  TrialPool pool(testbed, baseline, 1, deadline);
  pool.start(std::move(spec), [&](TrialResult answer) { result = std::move(answer); });
  pool.wait();
  return result;
}

}  // namespace derail
