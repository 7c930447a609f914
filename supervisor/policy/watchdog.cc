#include "derail/supervisor/policy/watchdog.h"

namespace derail {

Watchdog::Watchdog(EventLoop& loop, const Job& job, Alarm alarm)
    : loop_(loop),
      hang_timeout_(job.hang_timeout.value_or(forever)),
      start_timeout_(job.start_timeout.value_or(hang_timeout_)),
      alarm_(std::move(alarm)) {}

Duration Watchdog::limit() const { return is_starting_ ? start_timeout_ : hang_timeout_; }

void Watchdog::start() {
  is_starting_ = true;
  last_sign_ = Clock::now();
  arm();
}

void Watchdog::note_progress() {
  extend_deadline();
  if (std::exchange(is_starting_, false) && timer_) arm();
}

// Progress does not move the timer. The timer looks whether there was any, which is far cheaper.
void Watchdog::arm() {
  timer_ = loop_.at(last_sign_ + limit(), [this, sign = last_sign_] {
    if (last_sign_ != sign) return arm();
    stop();
    alarm_(limit(), is_starting_);
  });
}

}  // namespace derail
