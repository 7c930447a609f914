#include "derail/scenarios/engine/trial_pool.h"

#include <fmt/format.h>

#include "derail/scenarios/engine/wire.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResumeFacts, position, has_restored, is_ahead, is_after_training, due_file,
                                   files_read, files_missed, has_read_a_save_after_the_signal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FaultCost, has_fired, was_during_recovery, to_detect, to_recover,
                                   steps_lost)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialResult, findings, has_landed, has_timed_out, resume, costs,
                                   was_unhandled, has_crossed_mounts, source, was_in_a_library, left_behind,
                                   ignored_files, was_warm, wording, elapsed)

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
      deadline_ ? std::max(*deadline_ + baseline_.pace.whole - Clock::now(), Duration(1)) : forever;
  const bool is_bounded = left < timeout.value_or(forever);
  if (is_bounded) timeout = left;
  const auto work = [&] {
    try {
      return dump_json(Json(run_trial(testbed_, baseline_, spec)));
    } catch (const std::runtime_error& error) {
      return dump_json(Json(unjudged(fmt::format("derail could not do its work: {}", error.what()))));
    }
  };
  slots.start(work, [on_done, is_bounded](const std::string& answer) {
    TrialResult result = answer.empty() ? unjudged("the process of a trial was killed")
                                        : parse_json(answer).get<TrialResult>();
    on_done(is_bounded && result.has_timed_out ? TrialResult{.was_cut_off = true} : std::move(result));
  });
}

void TrialPool::start(TrialSpec spec, Callback on_done) {
  // A slot is a mount of its own, so a rename into it from elsewhere fails there, and may not outside.
  const Callback sort = [this, spec, on_done = std::move(on_done)](TrialResult result) {
    const bool may_be_the_slots =
        has_several_slots_ && result.has_crossed_mounts && result.error() != nullptr;
    may_be_the_slots ? static_cast<void>(to_repeat_.emplace_back(spec, on_done)) : on_done(std::move(result));
  };
  launch(slots_, std::move(spec), sort);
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
