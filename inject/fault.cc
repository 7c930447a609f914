#include "derail/inject/fault.h"

#include <fmt/core.h>

namespace derail {

std::string describe(const Fault& fault) {
  const Trigger& when = fault.when;
  std::string text = fault.target == "all" ? fault.kind : fmt::format("{} on {}", fault.kind, fault.target);
  if (when.step) text += fmt::format(" at step {}", *when.step);
  if (when.epoch) text += fmt::format(" at epoch {}", *when.epoch);
  if (when.point) text += fmt::format(" at point '{}'", *when.point);
  if (when.output) text += fmt::format(" at output '{}'", *when.output);
  if (when.after) text += fmt::format(" after {}", format_duration(*when.after));
  if (when.nth > 1) text += fmt::format(" (occurrence {})", when.nth);
  if (when.attempt) text += fmt::format(" in attempt {}", *when.attempt);
  return text;
}

}  // namespace derail
