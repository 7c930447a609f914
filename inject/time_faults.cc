// Faults that leave a task alive and take its time away.
#include <fmt/core.h>

#include <csignal>

#include "derail/inject/kinds.h"

namespace derail::faults {
namespace {

constexpr Duration run_between_pauses = std::chrono::milliseconds(20);

void stutter(const FaultContext& site, Duration pause, Clock::time_point until) {
  if (Clock::now() >= until) {
    site.report_healed();
    return;
  }
  site.victim->signal_all(SIGSTOP);
  site.victim->after(pause, [=] {
    site.victim->signal_all(SIGCONT);
    site.victim->after(run_between_pauses, [=] {
      if (site.victim->is_still_stalled()) stutter(site, pause, until);
    });
  });
}

std::string for_how_long(const Fault& fault) {
  return fault.lasts ? "for " + format_duration(*fault.lasts) : "for good";
}

}  // namespace

FaultResult hang(const Fault& /*fault*/, const FaultContext& site) {
  if (site.victim->is_in_call()) {
    site.victim->act({protocol::Action::hang});
  } else if (!site.victim->divert_workload({ForcedAction::Kind::hang})) {
    site.victim->signal_workload(SIGSTOP);
    return {0, "by SIGSTOP, because the task is not traced", true};
  }
  return {.inescapable = true};
}

FaultResult freeze(const Fault& fault, const FaultContext& site) {
  site.victim->signal_all(SIGSTOP);
  if (fault.lasts) {
    site.victim->after(*fault.lasts, [site] {
      site.victim->signal_all(SIGCONT);
      site.report_healed();
    });
  }
  return {0, for_how_long(fault), !fault.lasts};
}

FaultResult slow(const Fault& fault, const FaultContext& site) {
  if (!site.victim->has_library()) {
    stutter(site, fault.by, fault.lasts ? Clock::now() + *fault.lasts : Clock::time_point::max());
    return {0, fmt::format("paused {} at a time, {}", format_duration(fault.by), for_how_long(fault))};
  }
  site.victim->sleep_at_each_step(fault.by);
  if (fault.lasts) {
    site.victim->after(*fault.lasts, [site] {
      site.victim->sleep_at_each_step(Duration::zero());
      site.report_healed();
    });
  }
  return {0, fmt::format("{} more per step, {}", format_duration(fault.by), for_how_long(fault))};
}

}  // namespace derail::faults
