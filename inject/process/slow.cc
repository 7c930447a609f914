#include <fmt/core.h>

#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

constexpr Duration run_between_pauses = std::chrono::milliseconds(20);

void pause_repeatedly(const FaultContext& context, Duration pause, Clock::time_point until) {
  if (Clock::now() >= until) {
    context.report_healed();
    return;
  }
  context.victim->signal_all(SIGSTOP);
  context.victim->after(pause, [=] {
    context.victim->signal_all(SIGCONT);
    context.victim->after(run_between_pauses, [=] {
      if (context.victim->is_still_stalled()) pause_repeatedly(context, pause, until);
    });
  });
}

FaultResult fire_slow(const Fault& fault, const FaultContext& context) {
  if (!context.victim->has_library()) {
    pause_repeatedly(context, fault.by, fault.lasts ? Clock::now() + *fault.lasts : Clock::time_point::max());
    return {0, fmt::format("paused {} at a time, {}", format_duration(fault.by),
                           for_how_long(fault, "for good"))};
  }
  context.victim->sleep_at_each_step(fault.by);
  if (fault.lasts) {
    context.victim->after(*fault.lasts, [context] {
      context.victim->sleep_at_each_step(Duration::zero());
      context.report_healed();
    });
  }
  return {0, fmt::format("{} more per step, {}", format_duration(fault.by), for_how_long(fault, "for good"))};
}

}  // namespace

FaultKind slow_kind() {
  return {.name = "slow",
          .summary =
              "With the worker library, each step takes `by` (`100ms`) longer. Otherwise all of the task's "
              "processes stand still for `by` after every 20 ms. It ends after `for`, if that is given.",
          .effect = Effect::stall,
          .options = {"by", "for"},
          .fire = fire_slow,
          .only_slows = true,
          .type = FaultType::slow,
          .chaos = {.family = "time", .passing_weight = 6}};
}

}  // namespace derail
